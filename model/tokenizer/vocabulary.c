#include "model/tokenizer/vocabulary.h"

#include <stdlib.h>
#include <xxhash.h>

enum { VOCABULARY_MAX = 1 << 22, TOKEN_BYTES_MAX = 1 << 16, ALL_BYTES_MAX = 1 << 30 };

static struct text extent_text(const struct vocabulary *vocabulary, struct extent extent)
{
    return (struct text){buffer_text(&vocabulary->bytes).data + extent.offset, extent.length};
}

struct text vocabulary_key(const struct vocabulary *vocabulary, uint32_t id)
{
    return id < vocabulary->size ? extent_text(vocabulary, vocabulary->tokens[id].key)
                                 : text_of("");
}

struct text vocabulary_decoded(const struct vocabulary *vocabulary, uint32_t id)
{
    return id < vocabulary->size ? extent_text(vocabulary, vocabulary->tokens[id].decoded)
                                 : text_of("");
}

/* Also gives the pair that the key has in the map, or would get: its hash, and a count that tells
 * keys with equal hashes apart. */
static uint32_t find_with_pair(const struct vocabulary *vocabulary, struct text key,
                               uint32_t pair[2])
{
    pair[0] = (uint32_t)XXH3_64bits_withSeed(key.data, key.length, vocabulary->ids.seed);
    for (pair[1] = 0;; pair[1]++) {
        uint32_t id = pair_map_get(&vocabulary->ids, pair[0], pair[1]);
        if (id == NO_TOKEN || text_equal(vocabulary_key(vocabulary, id), key)) return id;
    }
}

uint32_t vocabulary_find(const struct vocabulary *vocabulary, struct text key)
{
    uint32_t pair[2];
    return find_with_pair(vocabulary, key, pair);
}

/* A token that has a key keeps it. `is_reachable` is false if BPE cannot make the token. */
static bool store_token(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                        bool *is_reachable, struct error *error)
{
    struct buffer *bytes = &vocabulary->bytes;
    struct token *token = &vocabulary->tokens[id];
    size_t key_start = bytes->length;
    if (spelling.length > TOKEN_BYTES_MAX || key_start > ALL_BYTES_MAX)
        return FAIL(error, "token %u is too long", id);
    *is_reachable = decoder_unspell(vocabulary->decoder, spelling, bytes);
    size_t key_end = bytes->length;
    token->is_fallback_byte = decoder_decode(vocabulary->decoder, spelling, bytes);
    if (bytes->failed) return FAIL_NO_MEMORY(error);
    if (!token->key.length) token->key = (struct extent){key_start, key_end - key_start};
    token->decoded = (struct extent){key_end, bytes->length - key_end};
    vocabulary->size = MAX(vocabulary->size, id + 1);
    vocabulary->longest_bytes = MAX(vocabulary->longest_bytes, token->key.length);
    return true;
}

bool vocabulary_add(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                    bool is_special, struct error *error)
{
    bool is_reachable;
    if (!store_token(vocabulary, id, spelling, &is_reachable, error)) return false;
    vocabulary->tokens[id].is_special = vocabulary->tokens[id].is_control = is_special;
    vocabulary->longest_bytes = MAX(vocabulary->longest_bytes, spelling.length);
    return true;
}

static bool read_token(struct vocabulary *vocabulary, struct text spelling, const json_t *number,
                       struct error *error)
{
    json_int_t id = json_is_integer(number) ? json_integer_value(number) : -1;
    if (id < 0 || id >= VOCABULARY_MAX)
        return FAIL(error, "vocab: the id of \"%s\" is not from 0 to %d", spelling.data,
                    VOCABULARY_MAX - 1);
    if (vocabulary->tokens[id].key.length) return FAIL(error, "vocab: id %lld is used twice", id);
    bool is_reachable;
    if (!store_token(vocabulary, id, spelling, &is_reachable, error)) return false;
    if (is_reachable) {
        uint32_t pair[2];
        find_with_pair(vocabulary, vocabulary_key(vocabulary, id), pair);
        pair_map_set(&vocabulary->ids, pair[0], pair[1], id);
    }
    return true;
}

bool vocabulary_load(struct vocabulary *vocabulary, json_t *vocab, const struct decoder *decoder,
                     size_t added_count, struct error *error)
{
    if (json_object_size(vocab) == 0) return FAIL(error, "vocab is missing or empty");
    vocabulary->decoder = decoder;
    /* Only the part that is written to takes memory. */
    vocabulary->tokens = calloc(VOCABULARY_MAX + added_count, sizeof *vocabulary->tokens);
    if (!vocabulary->tokens || !pair_map_init(&vocabulary->ids, json_object_size(vocab)))
        return FAIL_NO_MEMORY(error);
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        struct text spelling = text_of(json_object_iter_key(at));
        if (!read_token(vocabulary, spelling, json_object_iter_value(at), error)) return false;
    }
    return true;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    free(vocabulary->tokens);
    buffer_free(&vocabulary->bytes);
    pair_map_free(&vocabulary->ids);
}
