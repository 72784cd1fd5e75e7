#include "model/tokenizer/vocabulary.h"

#include <stdlib.h>
#include <xxhash.h>

#include "model/tokenizer/unicode.h"

enum { VOCABULARY_MAX = 1 << 22, TOKEN_BYTES_MAX = 1 << 16, ALL_BYTES_MAX = 1 << 30 };

/* Printable Latin-1 stands for itself. The other 68 bytes take, in order, U+0100 and up. */
static int byte_spelled_as(int32_t code)
{
    if (code <= 0xff) return code > ' ' && (code < 0x7f || code > 0xa0) && code != 0xad ? code : -1;
    if (code <= 0x120) return code - 0x100;
    if (code <= 0x142) return code - 0x121 + 0x7f;
    return code == 0x143 ? 0xad : -1;
}

bool vocabulary_unspell(struct text spelling, struct buffer *bytes)
{
    char *out = buffer_extend(bytes, spelling.length);
    if (!out) return false;
    size_t count = 0;
    for (size_t at = 0; at < spelling.length;) {
        int byte = byte_spelled_as(unicode_next(spelling, &at));
        if (byte < 0) {
            memcpy(out, spelling.data, spelling.length);
            return false;
        }
        out[count++] = (char)byte;
    }
    bytes->length -= spelling.length - count;
    return true;
}

struct text vocabulary_bytes(const struct vocabulary *vocabulary, uint32_t id)
{
    if (id >= vocabulary->size) return text_of("");
    const struct token *token = &vocabulary->tokens[id];
    return (struct text){vocabulary->bytes.data + token->offset, token->length};
}

/* Also gives the key that the bytes have, or would get: their hash, and a count that tells tokens
 * with equal hashes apart. */
static uint32_t find_with_key(const struct vocabulary *vocabulary, struct text bytes,
                              uint32_t key[2])
{
    key[0] = (uint32_t)XXH3_64bits_withSeed(bytes.data, bytes.length, vocabulary->ids.seed);
    for (key[1] = 0;; key[1]++) {
        uint32_t id = pair_map_get(&vocabulary->ids, key[0], key[1]);
        if (id == NO_TOKEN || text_equal(vocabulary_bytes(vocabulary, id), bytes)) return id;
    }
}

uint32_t vocabulary_find(const struct vocabulary *vocabulary, struct text bytes)
{
    uint32_t key[2];
    return find_with_key(vocabulary, bytes, key);
}

static bool store_token(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                        bool *is_byte_level, struct error *error)
{
    size_t offset = vocabulary->bytes.length;
    if (spelling.length > TOKEN_BYTES_MAX || offset > ALL_BYTES_MAX)
        return FAIL(error, "token %u is too long", id);
    *is_byte_level = vocabulary_unspell(spelling, &vocabulary->bytes);
    if (vocabulary->bytes.failed) return FAIL_NO_MEMORY(error);
    size_t length = vocabulary->bytes.length - offset;
    vocabulary->tokens[id] = (struct token){.offset = offset, .length = length};
    vocabulary->size = MAX(vocabulary->size, id + 1);
    vocabulary->longest_bytes = MAX(vocabulary->longest_bytes, length);
    return true;
}

bool vocabulary_add(struct vocabulary *vocabulary, uint32_t id, struct text spelling,
                    bool is_special, struct error *error)
{
    bool is_byte_level;
    if (!store_token(vocabulary, id, spelling, &is_byte_level, error)) return false;
    vocabulary->tokens[id].is_special = is_special;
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
    if (vocabulary->tokens[id].length) return FAIL(error, "vocab: id %lld is used twice", id);
    bool is_byte_level;
    if (!store_token(vocabulary, id, spelling, &is_byte_level, error)) return false;
    if (is_byte_level) {
        uint32_t key[2];
        find_with_key(vocabulary, vocabulary_bytes(vocabulary, id), key);
        pair_map_set(&vocabulary->ids, key[0], key[1], id);
    }
    return true;
}

bool vocabulary_load(struct vocabulary *vocabulary, json_t *vocab, size_t added_count,
                     struct error *error)
{
    if (json_object_size(vocab) == 0) return FAIL(error, "vocab is missing or empty");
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
