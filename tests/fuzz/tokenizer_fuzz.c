/* tokenizer.json, tokenizer_config.json and text. An input is a JSON object with those files and a
 * "text"; or, if it is no JSON, a text for one of the tokenizers that lose nothing. */
#include "base/utf8.h"
#include "model/tokenizer/detokenizer.h"
#include "tests/fuzz/json_input.h"

#define FIXTURES "tests/model/tokenizer/fixtures/"

static const char *const LOSSLESS_FOLDERS[] = {FIXTURES "gpt2", FIXTURES "nemo", FIXTURES "llama3",
                                               FIXTURES "gpt-oss"};

enum { DECODED_IDS_MAX = 512 };

struct ids {
    const uint32_t *values;
    size_t count;
};

static struct ids ids_in(const struct buffer *buffer)
{
    return (struct ids){(const uint32_t *)buffer->data, buffer->length / sizeof(uint32_t)};
}

/* Checks on the way that only the bytes announced as unsettled are ever rewritten. */
static struct buffer decode(const struct tokenizer *tokenizer, struct ids ids)
{
    struct buffer text = {0};
    struct detokenizer detokenizer = detokenizer_start(tokenizer, false);
    for (size_t i = 0; i < ids.count; i++) {
        size_t settled = text.length - detokenizer_unsettled_bytes(&detokenizer);
        CHECK(detokenizer_next(&detokenizer, ids.values[i], &text) >= settled);
    }
    detokenizer_finish(&detokenizer, &text);
    CHECK(utf8_is_valid(buffer_text(&text)));
    CHECK(detokenizer.characters == utf8_count_characters(buffer_text(&text)));
    return text;
}

static void check_ids(const struct tokenizer *tokenizer, struct text text, bool add_special_tokens,
                      struct ids ids)
{
    uint32_t *offsets = calloc(ids.count + 1, sizeof *offsets);
    CHECK(offsets);
    tokenizer_offsets(tokenizer, text, add_special_tokens, ids.values, ids.count, offsets);
    offsets[ids.count] = utf8_count_characters(text);
    for (size_t i = 0; i < ids.count; i++)
        CHECK(ids.values[i] < tokenizer_size(tokenizer) && offsets[i] <= offsets[i + 1]);
    free(offsets);
}

static void check_text(const struct tokenizer *tokenizer, struct text text, bool is_lossless)
{
    struct error error = {0};
    struct buffer ids = {0}, decoded = {0};
    if (tokenizer_encode(tokenizer, text, !is_lossless, &ids, &error)) {
        check_ids(tokenizer, text, !is_lossless, ids_in(&ids));
        decoded = decode(tokenizer, ids_in(&ids));
        CHECK(!is_lossless || text_equal(buffer_text(&decoded), text));
        CHECK(!is_lossless ||
              ids_in(&ids).count * tokenizer_longest_token(tokenizer) >= text.length);
    } else {
        check_error_is_one_line(&error);
        CHECK(!is_lossless || !utf8_is_valid(text));
    }
    buffer_free(&decoded);
    buffer_free(&ids);
}

/* A model may give any ids, also those just past the tokenizer's. */
static void check_bytes_as_ids(const struct tokenizer *tokenizer, struct text bytes)
{
    uint32_t ids[DECODED_IDS_MAX];
    size_t count = MIN(bytes.length, COUNT_OF(ids));
    for (size_t i = 0; i < count; i++)
        ids[i] = (uint8_t)bytes.data[i] % (tokenizer_size(tokenizer) + 1);
    struct buffer text = decode(tokenizer, (struct ids){ids, count});
    buffer_free(&text);
}

static void check_files(const json_t *input)
{
    void *folder;
    CHECK(folder_setup(&folder) == 0);
    write_member(folder, input, "tokenizer.json");
    write_member(folder, input, "tokenizer_config.json");
    struct error error = {0};
    struct tokenizer *tokenizer = tokenizer_load(folder, &error);
    const json_t *given = json_object_get(input, "text");
    struct text text = {json_is_string(given) ? json_string_value(given) : "",
                        json_string_length(given)};
    if (tokenizer) {
        uint32_t eos;
        CHECK(!tokenizer_eos(tokenizer, &eos) || eos < tokenizer_size(tokenizer));
        check_text(tokenizer, text, false);
        check_bytes_as_ids(tokenizer, text);
    } else {
        check_error_is_one_line(&error);
        CHECK(text_starts_with(text_of(error.message), text_of(folder)));
    }
    tokenizer_free(tokenizer);
    CHECK(folder_teardown(&folder) == 0);
}

static void check_lossless(struct text text)
{
    static struct tokenizer
        *tokenizers[COUNT_OF(LOSSLESS_FOLDERS)]; /* too slow to load each time */
    size_t chosen = text.length % COUNT_OF(tokenizers);
    if (!tokenizers[chosen])
        tokenizers[chosen] = tokenizer_load(LOSSLESS_FOLDERS[chosen], &(struct error){0});
    CHECK(tokenizers[chosen]);
    check_text(tokenizers[chosen], text, true);
    check_bytes_as_ids(tokenizers[chosen], text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *input = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    if (input)
        check_files(input);
    else
        check_lossless((struct text){(const char *)data, size});
    json_decref(input);
    return 0;
}
