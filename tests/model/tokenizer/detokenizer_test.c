#include "model/tokenizer/detokenizer.h"
#include "tests/model/tokenizer/fixtures.h"

/* Takes settled text away after each id, as a stream does. */
static struct buffer decode(const struct tokenizer *tokenizer, const json_t *ids)
{
    struct detokenizer detokenizer = detokenizer_start(tokenizer, false);
    struct buffer held = {0}, text = {0};
    for (size_t i = 0; i < json_array_size(ids); i++) {
        detokenizer_next(&detokenizer, json_integer_value(json_array_get(ids, i)), &held);
        size_t settled = held.length - detokenizer_unsettled_bytes(&detokenizer);
        buffer_append(&text, held.data, settled);
        buffer_remove_front(&held, settled);
    }
    detokenizer_finish(&detokenizer, &held);
    buffer_append_text(&text, buffer_text(&held));
    buffer_free(&held);
    assert_int_equal(detokenizer.characters, utf8_count_characters(buffer_text(&text)));
    return text;
}

static void a_stream_gives_the_text_of_the_tokenizers_package(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(PIPELINES); i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        json_t *expected = read_expected(PIPELINES[i]);
        const json_t *cases = json_object_get(expected, "decodings");
        assert_true(json_array_size(cases) > 0);
        for (size_t j = 0; j < json_array_size(cases); j++) {
            const json_t *string = json_object_get(json_array_get(cases, j), "text");
            struct text want = {json_string_value(string), json_string_length(string)};
            struct buffer text =
                decode(tokenizer, json_object_get(json_array_get(cases, j), "ids"));
            if (!text_equal(buffer_text(&text), want))
                fail_msg("%s: decoding %zu differs", PIPELINES[i], j);
            buffer_free(&text);
        }
        json_decref(expected);
        tokenizer_free(tokenizer);
    }
}

static void ids_that_continue_a_text_keep_their_space(void **state)
{
    (void)state;
    static const char *const folders[] = {FIXTURES "llama2", FIXTURES "metaspace-always"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct tokenizer *tokenizer = load(folders[i]);
        struct buffer ids = encode(tokenizer, text_of("two three"), false), text = {0};
        struct detokenizer detokenizer = detokenizer_start(tokenizer, true);
        for (size_t j = 0; j < ids.length / sizeof(uint32_t); j++)
            detokenizer_next(&detokenizer, ((uint32_t *)ids.data)[j], &text);
        assert_true(text_equal(buffer_text(&text), text_of(" two three")));
        buffer_free(&ids);
        buffer_free(&text);
        tokenizer_free(tokenizer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_gives_the_text_of_the_tokenizers_package),
        cmocka_unit_test(ids_that_continue_a_text_keep_their_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
