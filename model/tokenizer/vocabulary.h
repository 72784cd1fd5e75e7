/* The tokens. Each has a key, which is the bytes that BPE sees, and the bytes that it decodes to.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "model/tokenizer/decoder.h"
#include "model/tokenizer/pair_map.h"

#define NO_TOKEN PAIR_ABSENT

struct extent {
    uint32_t offset, length; /* in vocabulary.bytes */
};

struct token {
    struct extent key, decoded;
    bool is_special, is_fallback_byte;
    bool is_control; /* special or reserved: quoted text never becomes it */
};

struct vocabulary {
    const struct decoder *decoder;
    struct token *tokens; /* by id */
    uint32_t size;        /* one more than the highest id */
    size_t longest_bytes;
    struct buffer bytes;
    struct pair_map ids; /* by a hash of the key; added tokens are not in it */
};

/* Reads the model's "vocab", borrows `decoder` and leaves room for `added_count` more ids. Free it
 * even on failure. */
MUST_USE bool vocabulary_load(struct vocabulary *vocabulary, json_t *vocab,
                              const struct decoder *decoder, size_t added_count,
                              struct error *error);
void vocabulary_free(struct vocabulary *vocabulary);

/* Gives an id, which must be within the room that was left, to an added token. */
MUST_USE bool vocabulary_add(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                             bool is_special, struct error *error);

/* The id of the token with this key, or NO_TOKEN. */
uint32_t vocabulary_find(const struct vocabulary *vocabulary, struct text key);

static inline bool vocabulary_is_special(const struct vocabulary *vocabulary, uint32_t id)
{
    return id < vocabulary->size && vocabulary->tokens[id].is_special;
}

static inline bool vocabulary_is_control(const struct vocabulary *vocabulary, uint32_t id)
{
    return id < vocabulary->size && vocabulary->tokens[id].is_control;
}

/* Both are empty for an id with no token. */
struct text vocabulary_key(const struct vocabulary *vocabulary, uint32_t id);
struct text vocabulary_decoded(const struct vocabulary *vocabulary, uint32_t id);
