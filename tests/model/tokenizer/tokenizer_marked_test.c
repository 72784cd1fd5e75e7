#include "tests/model/tokenizer/fixtures.h"
#include "tests/support/files.h"

struct part {
    const char *text;
    bool is_quoted;
};

static struct buffer encode_marked(const struct tokenizer *tokenizer,
                                   const struct marked_text *marked)
{
    struct buffer ids = {0};
    struct error error;
    if (!tokenizer_encode_marked(tokenizer, marked, &ids, &error)) fail_msg("%s", error.message);
    return ids;
}

/* `parts` ends with one that has no text. */
static struct buffer encode_parts(const struct tokenizer *tokenizer, const struct part *parts)
{
    struct marked_text marked = {0};
    for (; parts->text; parts++)
        marked_text_append(&marked, text_of(parts->text), parts->is_quoted);
    struct buffer ids = encode_marked(tokenizer, &marked);
    marked_text_free(&marked);
    return ids;
}

#define PARTS(...) ((const struct part[]){__VA_ARGS__, {0}})

static size_t count_specials(const struct tokenizer *tokenizer, const struct part *parts)
{
    struct buffer ids = encode_parts(tokenizer, parts);
    size_t count = 0;
    for (size_t i = 0; i < ids.length / sizeof(uint32_t); i++)
        count += tokenizer_is_special(tokenizer, ((uint32_t *)ids.data)[i]);
    buffer_free(&ids);
    return count;
}

static void a_special_token_with_any_quoted_byte_is_plain_text(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(PIPELINES); i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        assert_int_equal(count_specials(tokenizer, PARTS({"<|end|>", true})), 0);
        assert_int_equal(count_specials(tokenizer, PARTS({"a <|end|> b", true})), 0);
        assert_int_equal(count_specials(tokenizer, PARTS({"<", true}, {"|end|>", false})), 0);
        assert_int_equal(count_specials(tokenizer, PARTS({"<|end|", false}, {">", true})), 0);
        assert_int_equal(count_specials(tokenizer, PARTS({"<|begin|>", false}, {" <|end|> ", true},
                                                         {"<|end|>", false})),
                         2);
        tokenizer_free(tokenizer);
    }
}

static void a_quoted_special_token_keeps_its_text(void **state)
{
    (void)state;
    for (size_t i = 0; i < LOSSLESS_PIPELINE_COUNT; i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        struct buffer ids = encode_parts(tokenizer, PARTS({"a<|end|> b", true})), bytes = {0};
        for (size_t at = 0; at < ids.length / sizeof(uint32_t); at++)
            buffer_append_text(&bytes, tokenizer_bytes(tokenizer, ((uint32_t *)ids.data)[at]));
        assert_true(text_equal(buffer_text(&bytes), text_of("a<|end|> b")));
        buffer_free(&ids);
        buffer_free(&bytes);
        tokenizer_free(tokenizer);
    }
}

static void quotes_without_special_tokens_change_no_id(void **state)
{
    (void)state;
    static const char *const WORDS[] = {"<|end|>", "<|begin|>", "<think>", "<left>",   "<right>",
                                        " ",       "\n",        "e",       "\xcc\x81", "He",
                                        "llo",     "o",         " t",      "한국"};
    enum { SPECIAL_WORDS = 2 };
    struct dice dice = {.seed = 1};
    for (size_t i = 0; i < COUNT_OF(PIPELINES); i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        for (int round = 0; round < 200; round++) {
            struct marked_text marked = {0};
            for (uint32_t left = dice_between(&dice, 0, 12); left > 0; left--) {
                uint32_t word = dice_between(&dice, 0, COUNT_OF(WORDS) - 1);
                marked_text_append(&marked, text_of(WORDS[word]),
                                   word >= SPECIAL_WORDS && dice_one_in(&dice, 2));
            }
            struct buffer got = encode_marked(tokenizer, &marked);
            struct buffer want = encode(tokenizer, buffer_text(&marked.bytes), false);
            assert_true(text_equal(buffer_text(&got), buffer_text(&want)));
            buffer_free(&got);
            buffer_free(&want);
            marked_text_free(&marked);
        }
        tokenizer_free(tokenizer);
    }
}

/* `model` continues a BPE model whose tokens are characters. */
static struct tokenizer *load_small(const char *folder, const char *added, const char *model)
{
    struct buffer text = {0};
    buffer_printf(
        &text,
        "{'normalizer': {'type': 'NFC'}, 'decoder': {'type': 'Fuse'}, 'added_tokens': [%s],"
        " 'model': {'vocab': {'K': 0, 'b': 1, 'Kb': 2, ' ': 3, '<0x62>': 4}, %s}}",
        added, model);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    file_write_string(folder, "tokenizer.json", text.data);
    buffer_free(&text);
    return load(folder);
}

static void no_other_route_leads_from_a_quote_to_a_special_token(void **state)
{
#define KELVIN_SIGN "\xe2\x84\xaa" /* NFC makes it K */
    static const struct {
        const char *added, *model, *text;
        uint32_t ids[3];
        size_t count;
    } CASES[] = {
        {"{'content': 'Kb', 'special': true}", "'merges': ['K b']", "Kb", {0, 1}, 2},
        {"{'content': 'Kb', 'special': true}",
         "'merges': [], 'ignore_merges': true",
         "Kb",
         {0, 1},
         2},
        {"{'content': 'Kb', 'special': true}", "'merges': ['K b']", KELVIN_SIGN "b", {0, 1}, 2},
        {"{'content': 'Kb', 'special': true, 'normalized': true}",
         "'merges': []",
         KELVIN_SIGN "b",
         {0, 1},
         2},
        {"{'content': 'Kb', 'special': true, 'lstrip': true}", "'merges': []", " Kb", {3, 0, 1}, 3},
        {"{'content': 'b', 'special': true}", "'merges': [], 'byte_fallback': true", "b", {4}, 1},
        {"{'content': 'Kbb', 'special': true}, {'content': 'Kb'}",
         "'merges': []",
         "Kbb",
         {2, 1},
         2},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct tokenizer *tokenizer = load_small(*state, CASES[i].added, CASES[i].model);
        assert_int_equal(count_specials(tokenizer, PARTS({CASES[i].text, false})), 1);
        struct buffer ids = encode_parts(tokenizer, PARTS({CASES[i].text, true}));
        assert_int_equal(ids.length, CASES[i].count * sizeof(uint32_t));
        assert_memory_equal(ids.data, CASES[i].ids, ids.length);
        buffer_free(&ids);
        tokenizer_free(tokenizer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_special_token_with_any_quoted_byte_is_plain_text),
        cmocka_unit_test(a_quoted_special_token_keeps_its_text),
        cmocka_unit_test(quotes_without_special_tokens_change_no_id),
        folder_test(no_other_route_leads_from_a_quote_to_a_special_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
