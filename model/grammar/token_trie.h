/* Tokens by their bytes, laid out in the order of a depth-first walk. */
#pragma once

#include "model/tokenizer/tokenizer.h"

/* Longer tokens are left to prose. */
enum { LONGEST_TOKEN_BYTES = 512 };

struct trie_node {
    uint32_t after;      /* the index that follows this node's descendants */
    uint32_t token : 31; /* 0 if it has none */
    uint32_t has_token : 1;
    uint16_t depth; /* the number of bytes before this one */
    uint8_t byte;
    uint8_t longest; /* the most characters of a token here or among the descendants */
};

struct token_trie {
    struct trie_node *nodes;
    uint32_t node_count;
};

struct spelling {
    const uint8_t *bytes;
    uint32_t token;
    uint16_t length;    /* from 1 to LONGEST_TOKEN_BYTES */
    uint8_t characters; /* at least 1 */
};

/* Reorders the spellings. Tokens with the same bytes become siblings. Fails when memory runs out.
 * The nodes are the caller's to free. */
MUST_USE bool token_trie_build(struct token_trie *trie, struct spelling *spellings, uint32_t count);
