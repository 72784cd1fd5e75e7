/* The bytes of each token, and the token of given bytes. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "model/tokenizer/pair_map.h"

#define NO_TOKEN PAIR_ABSENT

struct token {
    uint32_t offset, length; /* in vocabulary.bytes */
    bool is_special;
};

struct vocabulary {
    struct token *tokens; /* by id */
    uint32_t size;        /* one more than the highest id */
    size_t longest_bytes;
    struct buffer bytes;
    struct pair_map ids; /* by a hash of the bytes; added tokens are not in it */
};

/* Reads the model's "vocab" and leaves room for `added_count` more ids. Free it even on failure. */
MUST_USE bool vocabulary_load(struct vocabulary *vocabulary, json_t *vocab, size_t added_count,
                              struct error *error);
void vocabulary_free(struct vocabulary *vocabulary);

/* Gives an id, which must be within the room that was left, to an added token. */
MUST_USE bool vocabulary_add(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                             bool is_special, struct error *error);

/* The id of exactly these bytes, or NO_TOKEN. */
uint32_t vocabulary_find(const struct vocabulary *vocabulary, struct text bytes);
struct text vocabulary_bytes(const struct vocabulary *vocabulary, uint32_t id);

/* A byte-level file spells each byte as one printable character. Appends the bytes that `spelling`
 * stands for; if it holds any other character, appends it as it is and returns false. */
bool vocabulary_unspell(struct text spelling, struct buffer *bytes);
