#include "tests/server/tiny_model.h"

static struct refusal refused(const struct served_model *model, const char *json)
{
    struct request request;
    struct refusal refusal;
    if (read_completion(model, json, &request, &refusal)) fail_msg("accepted: %.200s", json);
    request_free(&request);
    return refusal;
}

/* `before`, then `count` items with commas between them, then `after`. */
static struct refusal refused_list(const struct served_model *model, const char *before,
                                   const char *item, size_t count, const char *after)
{
    struct buffer json = {0};
    buffer_printf(&json, "%s%s", before, item);
    for (size_t i = 1; i < count; i++) {
        buffer_append_text(&json, text_of(","));
        buffer_append_text(&json, text_of(item));
    }
    buffer_printf(&json, "%s", after);
    struct refusal refusal = refused(model, json.data);
    buffer_free(&json);
    return refusal;
}

static void a_bad_field_is_a_400_that_names_it(void **state)
{
    static const char *const CASES[][2] = {
        {"prompt", "null"},
        {"prompt", "7"},
        {"prompt", "[]"},
        {"prompt", "[[]]"},
        {"prompt", "[5,-1]"},
        {"prompt", "[5,315]"},
        {"prompt", "[5,1.5]"},
        {"prompt", "[\"a\",5]"},
        {"prompt", "[[[5]]]"},
        {"max_tokens", "-1"},
        {"max_tokens", "\"5\""},
        {"max_tokens", "4294967296"},
        {"max_tokens", "1e300"},
        {"min_tokens", "17"},
        {"n", "0"},
        {"n", "2049"},
        {"temperature", "-0.1"},
        {"temperature", "1e39"},
        {"top_p", "1.1"},
        {"top_k", "-2"},
        {"min_p", "true"},
        {"seed", "0.5"},
        {"repetition_penalty", "0"},
        {"frequency_penalty", "2.5"},
        {"presence_penalty", "-2.5"},
        {"logit_bias", "[1]"},
        {"logit_bias", "{\"315\":1}"},
        {"logit_bias", "{\"5\":1,\"05\":1}"},
        {"logit_bias", "{\"4294967301\":1}"},
        {"logit_bias", "{\"5\":\"1\"}"},
        {"stop", "5"},
        {"stop", "[\"a\",null]"},
        {"stop_token_ids", "5"},
        {"stop_token_ids", "[315]"},
        {"logprobs", "21"},
        {"logprobs", "true"},
        {"echo", "1"},
        {"stream", "\"yes\""},
        {"stream_options", "true"},
        {"suffix", "\"end\""},
        {"best_of", "2"},
        {"response_format", "{\"type\":\"regex\"}"},
        {"structured_outputs", "{\"regex\":\"a\"}"},
        {"prompt_logprobs", "0"},
        {"use_beam_search", "true"},
        {"truncate_prompt_tokens", "4"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        char json[128];
        snprintf(json, sizeof json, "{\"prompt\":[5],\"%s\":%s}", CASES[i][0], CASES[i][1]);
        struct refusal refusal = refused(*state, json);
        assert_int_equal(refusal.status, 400);
        assert_string_equal(refusal.field, CASES[i][0]);
        assert_non_null(strstr(refusal.error.message, CASES[i][0]));
    }
}

static void unknown_and_unused_fields_are_tolerated(void **state)
{
    struct request request =
        accepted(*state, "\xef\xbb\xbf{\"prompt\":[5],\"user\":\"u\",\"novel\":{},\"suffix\":\"\","
                         "\"n\":2,\"best_of\":2,\"response_format\":{\"type\":\"text\"},"
                         "\"use_beam_search\":false,\"bad_words\":[],\"max_tokens\":8.0}");
    assert_int_equal(request.max_tokens, 8);
    request_free(&request);
}

static void prompt_and_reply_may_fill_the_context_and_no_more(void **state)
{
    struct request request = accepted(*state, "{\"prompt\":[5,6],\"max_tokens\":62}");
    request_free(&request);
    struct refusal refusals[] = {
        refused(*state, "{\"prompt\":[5,6],\"max_tokens\":63}"),
        refused(*state, "{\"prompt\":[5,6],\"max_tokens\":4294967295}"),
        refused_list(*state, "{\"prompt\":[", "5", TINY_CONTEXT, "]}"),
        refused_list(*state, "{\"prompt\":\"", "a", TINY_CONTEXT, "\"}"),
        refused_list(*state, "{\"prompt\":\"", "a", 100000, "\"}"),
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        assert_string_equal(refusals[i].code, "context_length_exceeded");
        assert_ptr_equal(
            strstr(refusals[i].error.message, "This model's maximum context length is 64 tokens"),
            refusals[i].error.message);
    }
}

static void lists_have_limits(void **state)
{
    assert_string_equal(refused_list(*state, "{\"prompt\":[", "[5]", 2049, "]}").field, "prompt");
    assert_string_equal(refused_list(*state, "{\"n\":64,\"prompt\":[", "[5]", 33, "]}").field,
                        "prompt");
    assert_string_equal(refused_list(*state, "{\"stop\":[", "\"a\"", 65, "]}").field, "stop");
    assert_string_equal(refused_list(*state, "{\"stop\":\"", "a", 4096, "\"}").field, "stop");
    assert_string_equal(refused_list(*state, "{\"stop_token_ids\":[", "5", 256, "]}").field,
                        "stop_token_ids");
}

static void a_body_that_would_swell_in_memory_is_refused_unparsed(void **state)
{
    assert_int_equal(refused_list(*state, "{\"x\":[", "{}", 500000, "]}").status, 413);
    /* In a string the same bytes are harmless, so this gets as far as the missing prompt. */
    assert_string_equal(refused_list(*state, "{\"x\":\"\\\"", "{}", 500000, "\"}").field, "prompt");
}

static void only_a_stream_may_be_larger_than_the_reply_limit(void **state)
{
    struct served_model model = *(struct served_model *)*state;
    struct api_settings settings = *model.settings;
    settings.limits.max_reply_bytes = 10000;
    model.settings = &settings;
    assert_string_equal(refused(&model, "{\"prompt\":[5],\"n\":4,\"logprobs\":20}").field,
                        "logprobs");
    struct request request =
        accepted(&model, "{\"prompt\":[5],\"n\":4,\"logprobs\":20,\"stream\":true}");
    request_free(&request);
}

static void a_lone_surrogate_is_named_and_a_pair_is_one_character(void **state)
{
    assert_non_null(strstr(refused(*state, "{\"prompt\":\"\\ud83c\"}").error.message, "\\uD83C"));
    assert_non_null(strstr(refused(*state, "{\"prompt\":\"\\udf89\"}").error.message, "surrogate"));
    struct request request = accepted(*state, "{\"prompt\":\"\\ud83c\\udf89\",\"echo\":true}");
    assert_true(text_equal(buffer_text(&request.prompts[0].text), text_of("🎉")));
    request_free(&request);
}

static void text_gets_one_bos_and_ids_get_none(void **state)
{
    struct request request = accepted(*state, "{\"prompt\":[\"a\",[5,6,7]]}");
    assert_int_equal(prompt_length(&request.prompts[0]), 2);
    assert_int_equal(prompt_ids(&request.prompts[0])[0], TINY_BEGIN);
    assert_int_equal(prompt_length(&request.prompts[1]), 3);
    request_free(&request);
    request = accepted(*state, "{\"prompt\":\"a\",\"add_special_tokens\":false}");
    assert_int_equal(prompt_length(&request.prompts[0]), 1);
    request_free(&request);
}

static void a_choice_s_key_comes_from_the_seed_and_its_number_within_its_prompt(void **state)
{
    struct request request = accepted(*state, "{\"prompt\":[[5],[6]],\"n\":2,\"seed\":9}");
    for (uint32_t choice = 0; choice < 4; choice++) {
        struct generation generation = request_generation(&request, *state, choice);
        assert_int_equal(generation.sampling.key, random_bits(9, choice % 2));
        assert_int_equal(generation.prompt[0], 5 + choice / 2);
    }
    request_free(&request);
    request = accepted(*state, "{\"prompt\":[5],\"seed\":-1}");
    assert_int_equal(request.seed, RANDOM_SEED);
    request_free(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_field_is_a_400_that_names_it),
        cmocka_unit_test(unknown_and_unused_fields_are_tolerated),
        cmocka_unit_test(prompt_and_reply_may_fill_the_context_and_no_more),
        cmocka_unit_test(lists_have_limits),
        cmocka_unit_test(a_body_that_would_swell_in_memory_is_refused_unparsed),
        cmocka_unit_test(only_a_stream_may_be_larger_than_the_reply_limit),
        cmocka_unit_test(a_lone_surrogate_is_named_and_a_pair_is_one_character),
        cmocka_unit_test(text_gets_one_bos_and_ids_get_none),
        cmocka_unit_test(a_choice_s_key_comes_from_the_seed_and_its_number_within_its_prompt),
    };
    return cmocka_run_group_tests(tests, tiny_model_load, tiny_model_free);
}
