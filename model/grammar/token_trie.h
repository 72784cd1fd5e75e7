/* Tokens by their bytes, laid out in the order of a depth-first walk. */
#pragma once

#include "model/tokenizer/tokenizer.h"

/* Longer tokens are left to prose. */
enum { LONGEST_TOKEN_BYTES = 512 };

struct trie_node {
    uint32_t after; /* the index that follows this node's descendants */
    uint32_t token; /* 0 if it has none */
    uint16_t depth; /* the number of bytes before this one */
    uint8_t byte;
    bool has_token;
};

struct token_trie {
    struct trie_node *nodes;
    uint32_t node_count;
};

struct spelling {
    const uint8_t *bytes;
    uint32_t length; /* from 1 to LONGEST_TOKEN_BYTES */
    uint32_t token;
};

/* Reorders the spellings. Tokens with the same bytes become siblings. Fails when memory runs out.
 * The nodes are the caller's to free. */
MUST_USE bool token_trie_build(struct token_trie *trie, struct spelling *spellings, uint32_t count);
