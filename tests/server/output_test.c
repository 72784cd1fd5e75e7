/* The output pipeline and the spelling of its events, on forced tokens. */
#include "server/api/json_writer.h"
#include "tests/server/tiny_model.h"

#define PIECES(...) ((const char *[]){__VA_ARGS__, NULL})
#define REPLACEMENT "\xef\xbf\xbd"

static uint32_t token_of(const struct served_model *model, const char *bytes)
{
    for (uint32_t id = 0; id < model->info->vocab_size; id++)
        if (text_equal(served_model_token_bytes(model, id), text_of(bytes))) return id;
    fail_msg("no token is '%s'", bytes);
    return 0;
}

/* Forces one token for each piece, the last with `finish`. The transcript has each event's text
 * followed by '|', and then the finish reason. */
static void transcribe(const struct served_model *model, const char *fields,
                       const char *const *pieces, enum finish_reason finish, struct buffer *out)
{
    char json[256];
    snprintf(json, sizeof json, "{\"prompt\":[5]%s%s}", *fields ? "," : "", fields);
    struct request request = accepted(model, json);
    struct output output;
    assert_true(output_init(&output, &request, model, 0));
    struct output_event event = {0};
    for (; event.finish == FINISH_NONE; pieces++) {
        struct generation_event forced = {.kind = EVENT_TOKEN,
                                          .finish = pieces[1] ? FINISH_NONE : finish,
                                          .result.chosen.token = token_of(model, *pieces)};
        event = output_next(&output, &forced);
        assert_true(utf8_is_valid(event.text));
        buffer_printf(out, "%.*s|", (int)event.text.length, event.text.data);
    }
    buffer_printf(out, "%s", event.finish == FINISH_STOP ? "stop" : "length");
    output_free(&output);
    request_free(&request);
}

static void assert_transcript(void **state, const char *fields, const char *const *pieces,
                              enum finish_reason finish, const char *wanted)
{
    struct buffer transcript = {0};
    transcribe(*state, fields, pieces, finish, &transcript);
    assert_string_equal(transcript.data, wanted);
    buffer_free(&transcript);
}

static void a_character_in_several_tokens_arrives_whole(void **state)
{
    assert_transcript(state, "", PIECES("\xf0", "\x9f", "\x8e", "\x89", "a"), FINISH_LENGTH,
                      "|||🎉|a|length");
    assert_transcript(state, "", PIECES("a", "\xf0", "\x9f"), FINISH_LENGTH,
                      "a||" REPLACEMENT "|length");
    assert_transcript(state, "", PIECES("\xf0", "\x9f", "a", "\xed", "\xa0"), FINISH_LENGTH,
                      "||" REPLACEMENT "a||" REPLACEMENT REPLACEMENT "|length");
}

static void a_stop_string_in_several_tokens_is_never_shown(void **state)
{
    const char *const *pieces = PIECES("re", "d", " g", "re", "en", " ", "bl", "u", "e");
    assert_transcript(state, "\"stop\":[\"green b\"]", pieces, FINISH_LENGTH, "re|d| |||||stop");
    assert_transcript(state, "\"stop\":\"green b\",\"include_stop_str_in_output\":true", pieces,
                      FINISH_LENGTH, "re|d| g|re|en| |b|stop");
    assert_transcript(state, "\"stop\":\"greet\"", pieces, FINISH_LENGTH,
                      "re|d| ||green| |bl|u|e|length");
}

static void held_text_is_given_out_at_the_end(void **state)
{
    assert_transcript(state, "\"stop\":\"abc\"", PIECES("a", "b"), FINISH_LENGTH, "|ab|length");
    assert_transcript(state, "\"stop\":\"abc\"", PIECES("a", "b", "c"), FINISH_LENGTH, "|||stop");
    assert_transcript(state, "\"stop\":\"abc\"", PIECES("a", "b", "c"), FINISH_STOP, "||ab|stop");
}

static void stop_strings_wait_for_min_tokens(void **state)
{
    assert_transcript(state, "\"stop\":\"a\",\"min_tokens\":2", PIECES("a", "a", "b", "a", "c"),
                      FINISH_LENGTH, "a|a|b||stop");
}

static void special_tokens_are_shown_only_on_request(void **state)
{
    const char *const *pieces = PIECES("a", "<|begin|>", "", "<|end|>");
    assert_transcript(state, "", pieces, FINISH_STOP, "a||||stop");
    assert_transcript(state, "\"skip_special_tokens\":false", pieces, FINISH_STOP,
                      "a|<|begin|>|||stop");
    assert_transcript(state, "\"skip_special_tokens\":false,\"include_stop_str_in_output\":true",
                      pieces, FINISH_STOP, "a|<|begin|>||<|end|>|stop");
}

static void random_word(struct dice *dice, char *word, uint32_t length)
{
    for (uint32_t i = 0; i < length; i++)
        word[i] = dice_one_in(dice, 3) ? 'b' : 'a';
    word[length] = '\0';
}

static void the_matcher_agrees_with_a_plain_search(void **state)
{
    (void)state;
    struct dice dice = {.seed = 1};
    for (int round = 0; round < 2000; round++) {
        char words[3][8], text[41];
        struct stop_strings stops = {0};
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            random_word(&dice, words[i], dice_between(&dice, 1, sizeof words[i] - 1));
            assert_true(stop_strings_add(&stops, text_of(words[i])));
        }
        random_word(&dice, text, sizeof text - 1);
        uint16_t matched[COUNT_OF(words)] = {0};
        for (size_t end = 1; end < sizeof text; end++) {
            size_t whole = 0, partial = 0;
            for (size_t i = 0; i < COUNT_OF(words); i++)
                for (size_t length = 1; length <= MIN(end, strlen(words[i])); length++) {
                    size_t *longest = words[i][length] ? &partial : &whole;
                    if (memcmp(text + end - length, words[i], length) == 0)
                        *longest = MAX(*longest, length);
                }
            const struct stop_string *found = stop_strings_advance(&stops, matched, text[end - 1]);
            assert_int_equal(found ? found->text.length : 0, whole);
            assert_int_equal(stop_strings_undecided(&stops, matched), partial);
        }
        stop_strings_free(&stops);
    }
}

static void a_logprob_survives_printing(void **state)
{
    (void)state;
    struct dice dice = {.seed = 2};
    struct buffer out = {0};
    for (int round = 0; round < 20000; round++) {
        float logprob = -expf(dice_float(&dice, 80));
        write_json_logprob(&out, logprob);
        json_t *number = json_loadb(out.data, out.length, JSON_DECODE_ANY, NULL);
        assert_close((float)json_number_value(number), logprob, 0);
        json_decref(number);
        out.length = 0;
    }
    write_json_logprob(&out, -INFINITY);
    assert_true(text_equal(buffer_text(&out), text_of("-9999")));
    buffer_free(&out);
}

static void a_repeated_value_keeps_the_digits_that_its_client_wrote(void **state)
{
    (void)state;
    json_t *value = json_pack("{sf}", "minimum", 1.0 / 3), *spelled = json_spelled(value);
    assert_string_equal(json_string_value(spelled), "{\"minimum\":0.3333333333333333}");
    json_decref(spelled);
    json_decref(value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_character_in_several_tokens_arrives_whole),
        cmocka_unit_test(a_stop_string_in_several_tokens_is_never_shown),
        cmocka_unit_test(held_text_is_given_out_at_the_end),
        cmocka_unit_test(stop_strings_wait_for_min_tokens),
        cmocka_unit_test(special_tokens_are_shown_only_on_request),
        cmocka_unit_test(the_matcher_agrees_with_a_plain_search),
        cmocka_unit_test(a_logprob_survives_printing),
        cmocka_unit_test(a_repeated_value_keeps_the_digits_that_its_client_wrote),
    };
    return cmocka_run_group_tests(tests, tiny_model_load, tiny_model_free);
}
