/* Tokens that are found in the text as they are written, before it is split into words. */
#pragma once

#include <limits.h>

#include "model/tokenizer/normalizer.h"
#include "model/tokenizer/vocabulary.h"

/* A trie. Node 0 is the root. */
struct added_set {
    struct pair_map children; /* by node and byte */
    struct added_node *nodes;
    uint32_t node_count;
    bool first_bytes[UCHAR_MAX + 1];
    bool has_control;
};

struct added_tokens {
    struct added_set raw;        /* looked for first */
    struct added_set normalized; /* looked for in the rest, once that is normalized */
    struct added_set all;        /* as the file writes them */
};

/* Reads the file's "added_tokens" and enters them in `vocabulary`, which was loaded from `vocab`.
 * Free it even on failure. */
MUST_USE bool added_tokens_load(struct added_tokens *added, const json_t *list, const json_t *vocab,
                                const struct normalizer *normalizer, struct vocabulary *vocabulary,
                                struct error *error);
void added_tokens_free(struct added_tokens *added);

/* The id of the token that is written as `content`, or NO_TOKEN. */
uint32_t added_tokens_find(const struct added_tokens *added, struct text content);

/* Makes `id` a control token, and says whether it is an added one. */
bool added_tokens_reserve(struct added_tokens *added, uint32_t id);

/* A search through `text`, in which the offsets start at 0. */
struct added_search {
    struct text text;
    /* NULL, or what `text` is a part of. No control token is found in its quotes. */
    const struct marked_text *marked;
    size_t offset;       /* where the next token may start */
    size_t plain_offset; /* later than `offset` when a token took the white space after it */
};

/* Returns the leftmost, longest token that is left and sets `plain` to the text before it. At the
 * end it returns NO_TOKEN, and `plain` is the rest. */
uint32_t added_set_next(const struct added_set *set, struct added_search *search,
                        struct text *plain);
