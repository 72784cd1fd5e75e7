#include <pthread.h>

#include "tests/model/tokenizer/fixtures.h"

static void assert_comes_back_as(const struct tokenizer *tokenizer, struct text text,
                                 struct text want)
{
    struct buffer ids = encode(tokenizer, text, false), bytes = {0};
    size_t count = ids.length / sizeof(uint32_t);
    for (size_t i = 0; i < count; i++)
        buffer_append_text(&bytes, tokenizer_bytes(tokenizer, ((uint32_t *)ids.data)[i]));
    assert_true(text_equal(buffer_text(&bytes), want));
    assert_true(count * tokenizer_longest_token(tokenizer) >= text.length);
    buffer_free(&ids);
    buffer_free(&bytes);
}

static void repeat(struct buffer *text, const char *unit, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append_text(text, text_of(unit));
}

struct comparison {
    const struct tokenizer *tokenizer;
    const json_t *cases;
    size_t passed; /* before the first that failed */
};

static bool case_passes(const struct tokenizer *tokenizer, const json_t *test_case)
{
    const json_t *string = json_object_get(test_case, "text");
    const json_t *want = json_object_get(test_case, "ids");
    struct text text = {json_string_value(string), json_string_length(string)};
    struct buffer ids = {0};
    struct error error;
    bool passes = tokenizer_encode(tokenizer, text, true, &ids, &error) &&
                  ids.length == json_array_size(want) * sizeof(uint32_t);
    for (size_t i = 0; passes && i < json_array_size(want); i++)
        passes = ((uint32_t *)ids.data)[i] == json_integer_value(json_array_get(want, i));
    buffer_free(&ids);
    return passes;
}

static void *compare(void *argument)
{
    struct comparison *run = argument;
    while (run->passed < json_array_size(run->cases) &&
           case_passes(run->tokenizer, json_array_get(run->cases, run->passed)))
        run->passed++;
    return NULL;
}

static void compare_on_threads(const char *folder)
{
    enum { THREADS = 4 };
    json_t *expected = read_expected(folder);
    const json_t *cases = json_object_get(expected, "cases");
    assert_true(json_array_size(cases) > 0);
    struct tokenizer *tokenizer = load(folder);
    struct comparison runs[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        runs[i] = (struct comparison){.tokenizer = tokenizer, .cases = cases};
        assert_int_equal(pthread_create(&threads[i], NULL, compare, &runs[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        if (runs[i].passed < json_array_size(cases))
            fail_msg("%s: case %zu differs", folder, runs[i].passed);
    tokenizer_free(tokenizer);
    json_decref(expected);
}

static void every_thread_gets_the_ids_of_the_tokenizers_package(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(PIPELINES); i++)
        compare_on_threads(PIPELINES[i]);
}

static void ids_give_back_the_text_and_no_bos_unless_asked(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int code = 0; code < 0x80; code++)
        buffer_printf(&text, "%c \xc2%c", code, 0x80 + code % 0x40);
    buffer_printf(&text, "<|end|>👍🏽 東京");
    struct tokenizer *tokenizer = load(FIXTURES "llama3");
    assert_comes_back_as(tokenizer, buffer_text(&text), buffer_text(&text));
    tokenizer_free(tokenizer);
    buffer_free(&text);
}

static void long_runs_reach_no_limit_of_the_regex_library(void **state)
{
    (void)state;
    static const char *const units[] = {"a", "A", " ", "1", " \n", "中", "!"};
    for (size_t i = 0; i < LOSSLESS_PIPELINE_COUNT; i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        for (size_t j = 0; j < COUNT_OF(units); j++) {
            struct buffer text = {0};
            repeat(&text, units[j], 150000 / strlen(units[j]));
            repeat(&text, "x", 1);
            assert_comes_back_as(tokenizer, buffer_text(&text), buffer_text(&text));
            buffer_free(&text);
        }
        tokenizer_free(tokenizer);
    }
}

static void a_long_run_of_marks_is_put_in_order(void **state)
{
    (void)state;
    enum { PAIRS = 100000 };
    struct buffer text = {0}, want = {0};
    repeat(&text, "\u0301\u0323", PAIRS);
    repeat(&want, "\u0323", PAIRS);
    repeat(&want, "\u0301", PAIRS);
    struct tokenizer *tokenizer = load(FIXTURES "qwen");
    assert_comes_back_as(tokenizer, buffer_text(&text), buffer_text(&want));
    tokenizer_free(tokenizer);
    buffer_free(&text);
    buffer_free(&want);
}

static void invalid_utf8_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"a\x80", "\xe4\xb8", "\xc0\xaf", "\xed\xa0\x80",
                                        "\xf4\x90\x80\x80"};
    struct tokenizer *tokenizer = load(FIXTURES "gpt2");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct buffer ids = {0};
        struct error error;
        assert_false(tokenizer_encode(tokenizer, text_of(texts[i]), true, &ids, &error));
        assert_string_equal(error.message, "the text is not valid UTF-8");
    }
    tokenizer_free(tokenizer);
}

static void only_tokens_marked_special_are_special(void **state)
{
    (void)state;
    struct tokenizer *tokenizer = load(FIXTURES "qwen");
    struct buffer buffer = encode(tokenizer, text_of("<|end|><think>a"), false);
    const uint32_t *ids = (uint32_t *)buffer.data;
    assert_int_equal(buffer.length, 3 * sizeof *ids);
    assert_true(tokenizer_is_special(tokenizer, ids[0]));
    assert_false(tokenizer_is_special(tokenizer, ids[1]));
    assert_false(tokenizer_is_special(tokenizer, ids[2]));
    buffer_free(&buffer);
    tokenizer_free(tokenizer);
}

static void an_id_with_no_token_is_empty(void **state)
{
    (void)state;
    struct tokenizer *tokenizer = load(FIXTURES "gpt2");
    uint32_t size = tokenizer_size(tokenizer);
    assert_true(text_equal(tokenizer_bytes(tokenizer, size - 1), text_of("<|end|>")));
    assert_int_equal(tokenizer_bytes(tokenizer, size).length, 0);
    assert_int_equal(tokenizer_bytes(tokenizer, UINT32_MAX).length, 0);
    assert_false(tokenizer_is_special(tokenizer, UINT32_MAX));
    tokenizer_free(tokenizer);
}

static void a_token_is_found_by_the_name_that_the_file_gives_it(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(PIPELINES); i++) {
        struct tokenizer *tokenizer = load(PIPELINES[i]);
        struct buffer ids = encode(tokenizer, text_of("<|end|>"), false);
        uint32_t id;
        assert_true(tokenizer_find_token(tokenizer, text_of("<|end|>"), &id));
        assert_int_equal(ids.length, sizeof id);
        assert_memory_equal(ids.data, &id, sizeof id);
        assert_false(tokenizer_find_token(tokenizer, text_of("<|end"), &id));
        assert_false(tokenizer_find_token(tokenizer, text_of("<|end|>a"), &id));
        assert_false(tokenizer_find_token(tokenizer, text_of("<|endoftext|>"), &id));
        buffer_free(&ids);
        tokenizer_free(tokenizer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_thread_gets_the_ids_of_the_tokenizers_package),
        cmocka_unit_test(ids_give_back_the_text_and_no_bos_unless_asked),
        cmocka_unit_test(long_runs_reach_no_limit_of_the_regex_library),
        cmocka_unit_test(a_long_run_of_marks_is_put_in_order),
        cmocka_unit_test(invalid_utf8_is_refused),
        cmocka_unit_test(only_tokens_marked_special_are_special),
        cmocka_unit_test(an_id_with_no_token_is_empty),
        cmocka_unit_test(a_token_is_found_by_the_name_that_the_file_gives_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
