#include <stdlib.h>

#include "model/chat/chat_format.h"
#include "tests/model/chat/conversations.h"
#include "tests/support/files.h"

enum { PROMPT_BYTES_MAX = 1 << 16 };

/* Templates are made of these parts. */
#define EACH(body) "{% for m in messages %}" body "{% endfor %}"
#define SHOW "<{{ m.role }}>{{ m.content }}"
#define SHOW_CALLS(form) "{% for c in m.tool_calls %}[" form "]{% endfor %}"
#define REJECT(condition) "{% if " condition " %}{{ raise_exception('not so') }}{% endif %}"
#define NO_LATER_SYSTEM REJECT("m.role == 'system' and not loop.first")
#define AS_JSON "{{ c.function.arguments | tojson }}"

static void write_json(const char *folder, const char *name, const char *single_quoted)
{
    json_t *root = parse_json(single_quoted, false);
    char *text = json_dumps(root, 0);
    file_write_string(folder, name, text);
    free(text);
    json_decref(root);
}

static struct tokenizer *load_tokenizer(const char *folder, const char *added_tokens)
{
    struct error error;
    struct buffer json = {0};
    buffer_printf(&json,
                  "{'decoder': {'type': 'Fuse'}, 'model': {'vocab': {'a': 0}, 'merges': []}, "
                  "'added_tokens': [%s]}",
                  added_tokens);
    write_json(folder, "tokenizer/tokenizer.json", json.data);
    json.length = 0;
    buffer_printf(&json, "%s/tokenizer", folder);
    struct tokenizer *tokenizer = tokenizer_load(json.data, &error);
    assert_non_null(tokenizer);
    buffer_free(&json);
    return tokenizer;
}

static struct chat_format *try_load(const char *folder, const char *template,
                                    const char *added_tokens, struct error *error)
{
    struct tokenizer *tokenizer = load_tokenizer(folder, added_tokens);
    struct chat_format *format = chat_format_load(folder, template, tokenizer, error);
    tokenizer_free(tokenizer);
    return format;
}

struct outcome {
    enum render_result result;
    struct marked_text prompt; /* a C string too */
    struct error error;
};

static struct outcome render_with(const struct chat_format *format, struct request request,
                                  size_t max_bytes)
{
    struct outcome outcome = {0};
    struct conversation conversation = conversation_make(request);
    outcome.result =
        chat_format_render(format, &conversation, max_bytes, &outcome.prompt, &outcome.error);
    buffer_printf(&outcome.prompt.bytes, "%s", "");
    conversation_free(&conversation);
    return outcome;
}

static struct outcome render(const char *folder, const char *template, struct request request)
{
    struct error error;
    struct chat_format *format = try_load(folder, template, "", &error);
    if (!format) fail_msg("%s", error.message);
    struct outcome outcome = render_with(format, request, PROMPT_BYTES_MAX);
    chat_format_free(format);
    return outcome;
}

static void assert_renders(const char *folder, const char *template, struct request request,
                           const char *want)
{
    struct outcome outcome = render(folder, template, request);
    if (outcome.result != RENDER_OK) fail_msg("%s", outcome.error.message);
    assert_string_equal(outcome.prompt.bytes.data, want);
    marked_text_free(&outcome.prompt);
}

static void assert_refused(const char *folder, const char *template, struct request request,
                           const char *reason)
{
    struct outcome outcome = render(folder, template, request);
    assert_int_equal(outcome.result, RENDER_REFUSED);
    assert_error_names(&outcome.error, reason);
    marked_text_free(&outcome.prompt);
}

#define SAYING(list) ((struct request){.messages = (list)})
#define HELLO SAYING(USER("Hi"))
#define HELLO_WITH_TOOLS ((struct request){.messages = USER("Hi"), .tools = TOOL("'name': 'f'")})

static void the_template_is_found_where_transformers_finds_it(void **state)
{
    assert_refused(*state, NULL, HELLO, "no chat template");
    write_json(*state, "tokenizer_config.json", "{'chat_template': 'string'}");
    assert_renders(*state, NULL, HELLO_WITH_TOOLS, "string");
    write_json(*state, "tokenizer_config.json",
               "{'chat_template': [{'name': 'rag', 'template': '{% novel %}'},"
               " {'name': 'tool_use', 'template': 'listed for tools'}, {'name': 'default', "
               "'template': 'listed'}]}");
    assert_renders(*state, NULL, HELLO, "listed");
    assert_renders(*state, NULL, HELLO_WITH_TOOLS, "listed for tools");
    file_write_string(*state, "chat_template.jinja", "file");
    assert_renders(*state, NULL, HELLO_WITH_TOOLS, "file");
    file_write_string(*state, "additional_chat_templates/tool_use.jinja", "file for tools");
    assert_renders(*state, NULL, HELLO, "file");
    assert_renders(*state, NULL, HELLO_WITH_TOOLS, "file for tools");
    assert_renders(*state, "{{ 'given' }}", HELLO_WITH_TOOLS, "given");
}

static void a_template_saved_on_windows_reads_like_a_clean_one(void **state)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s/mine.jinja", (const char *)*state);
    file_write_string(*state, "mine.jinja",
                      "\xef\xbb\xbf{% if true %}\r\n{{ 'a\r\nb' }}\r\n{% endif %}\r\n");
    assert_renders(*state, path.data, HELLO, "a\nb\n");
    buffer_free(&path);
}

static void a_bad_template_stops_the_load_and_is_named(void **state)
{
    struct error error;
    assert_null(try_load(*state, "missing.jinja", "", &error));
    assert_error_names(&error, "missing.jinja: No such file");
    assert_null(try_load(*state, "{% novel %}", "", &error));
    assert_error_names(&error, "novel");
}

static void special_tokens_come_from_both_files(void **state)
{
    const char *template =
        "{{ bos_token }} {{ eos_token }} {{ image_token }} {{ pad_token is defined }}";
    write_json(*state, "special_tokens_map.json", "{'eos_token': {'content': 'map'}}");
#define TOKENS                                                                                     \
    "'bos_token': {'content': 'B'}, 'eos_token': 'E', 'pad_token': null, 'extra_special_tokens': " \
    "{'image_token': 'I'}"
    write_json(*state, "tokenizer_config.json", "{" TOKENS "}");
    assert_renders(*state, template, HELLO, "B map I False");
    write_json(*state, "tokenizer_config.json", "{" TOKENS ", 'added_tokens_decoder': {}}");
    assert_renders(*state, template, HELLO, "B E I False");
}

static void only_the_template_its_special_tokens_and_roles_are_unquoted(void **state)
{
    write_json(*state, "tokenizer_config.json", "{'bos_token': '<user>'}");
    struct request request = {.messages = USER("<user>") "," CALLS(
                                  CALL("1", "f", "{`<user>`: `<user>`}")) "," RESULT("1", "<user>"),
                              .tools = TOOL("'name': '<user>'"),
                              .variables = "{'extra': '<user>'}"};
    struct outcome outcome =
        render(*state, "{{ bos_token + extra }}{{ tools | tojson }}" EACH(SHOW SHOW_CALLS(AS_JSON)),
               request);
    assert_int_equal(outcome.result, RENDER_OK);
    assert_int_equal(count_unquoted(&outcome.prompt, "<user>"), 2);
    marked_text_free(&outcome.prompt);
}

static void variables_win_over_the_effort_but_not_over_the_conversation(void **state)
{
    const char *template = "{{ reasoning_effort }} {{ enable_thinking }}";
    write_json(*state, "tokenizer_config.json", "{'bos_token': 'B'}");
    assert_renders(*state, template, HELLO, " ");
    assert_renders(*state, template, (struct request){.messages = USER("Hi"), .effort = "none"},
                   "none False");
    assert_renders(*state, template, (struct request){.messages = USER("Hi"), .effort = "low"},
                   "low True");
    assert_renders(*state, template,
                   (struct request){.messages = USER("Hi"),
                                    .effort = "low",
                                    .variables = "{'enable_thinking': false}"},
                   "low False");
    static const char *const RESERVED[] = {"{'messages': []}", "{'tools': []}",
                                           "{'bos_token': ''}"};
    for (size_t i = 0; i < COUNT_OF(RESERVED); i++)
        assert_refused(*state, template,
                       (struct request){.messages = USER("Hi"), .variables = RESERVED[i]},
                       "may not set");
}

static void reasoning_has_all_its_names_or_none(void **state)
{
    assert_renders(
        *state,
        EACH("{{ 'thinking' in m }}:{{ m.thinking }}{{ m.reasoning }}{{ m.reasoning_content }} "),
        SAYING(ASSISTANT("A") ", {'role': 'assistant', 'content': '', 'reasoning_content': 'R'}"),
        "False: True:RRR ");
}

static void arguments_are_never_quoted_twice_or_lost(void **state)
{
    struct request request = SAYING(
        CALLS(CALL("1", "f", "{`b`:1,`a`:2}") "," CALL("2", "f", "") "," CALL("3", "f", "{`a`")));
    assert_renders(*state, EACH(SHOW_CALLS(AS_JSON)), request,
                   "[{\"b\": 1, \"a\": 2}][{}][{\"arguments\": \"{\\\"a\\\"\"}]");
    assert_renders(*state, EACH(SHOW_CALLS("{{ '' + c.function.arguments }}")), request,
                   "[{\"b\":1,\"a\":2}][{}][{\"a\"]");
    assert_renders(*state,
                   EACH(SHOW_CALLS(
                       "{% set a = c.function.arguments %}{{ a if a is string else a | tojson }}")),
                   request, "[{\"b\": 1, \"a\": 2}][{}][{\"a\"]");
}

static void calls_take_the_shape_that_the_template_demands(void **state)
{
    struct request request = SAYING(CALLS(CALL("1", "f", "{`a`: 1}") "," CALL(
        "2", "f", "")) "," RESULT("1", "x") "," RESULT("2", "y"));
    assert_renders(
        *state, EACH(REJECT("m.tool_calls and m.tool_calls | length > 1") SHOW SHOW_CALLS(AS_JSON)),
        request, "<assistant>[{\"a\": 1}]<tool>x<assistant>[{}]<tool>y");
    assert_renders(*state, EACH("{% if m.content is none %}" SHOW_CALLS(AS_JSON) "{% endif %}"),
                   request, "[{\"a\": 1}][{}]");
    assert_renders(
        *state,
        EACH("{% if m.content is none %}" SHOW_CALLS(AS_JSON) "{% else %}" SHOW "{% endif %}"),
        SAYING("{'role': 'assistant', 'content': 'Plan', 'tool_calls': [" CALL("1", "f", "") "]}"),
        "<assistant>Plan[{}]");
    const char *short_ids = "{% set ids = namespace(last='') %}" EACH(
        SHOW_CALLS(REJECT("c.id | length != 9") AS_JSON
                   "{% set ids.last = c.id %}") "{{ m.tool_call_id == ids.last }}");
    assert_renders(*state, short_ids, request, "[{\"a\": 1}][{}]FalseFalseTrue");
}

static void developer_is_system_unless_the_template_knows_it(void **state)
{
    struct request request = SAYING(TURN("developer", "D"));
    assert_renders(*state, EACH(SHOW), request, "<system>D");
    assert_renders(*state, EACH("{% if m.role == 'developer' %}!{% endif %}" SHOW), request,
                   "!<developer>D");
}

static void a_system_turn_stays_in_place_whatever_the_template_does(void **state)
{
    struct request request = SAYING(SYSTEM("1") "," SYSTEM("2") "," USER("A") "," SYSTEM(
        "3") "," ASSISTANT("B") "," SYSTEM("4") "," USER("C"));
    const char *carried = "<system>1\n\n2<user>A\n\n3<assistant>B<user>4\n\nC";
    assert_renders(*state, EACH(SHOW), request,
                   "<system>1<system>2<user>A<system>3<assistant>B<system>4<user>C");
    assert_renders(*state, EACH(NO_LATER_SYSTEM SHOW), request, carried);
    assert_renders(*state, EACH("{% if m.role != 'system' or loop.first %}" SHOW "{% endif %}"),
                   request, carried);
    assert_renders(*state, EACH(REJECT("m.role == 'system'") SHOW), request,
                   "<user>1\n\n2\n\nA\n\n3<assistant>B<user>4\n\nC");
    assert_renders(*state,
                   EACH("{% if m.role == 'system' %}" SHOW "{% endif %}")
                       EACH("{% if m.role != 'system' %}" SHOW "{% endif %}"),
                   request, "<system>1<system>2<user>A\n\n3<assistant>B<user>4\n\nC");
}

static void a_carried_system_turn_never_parts_a_call_from_its_result(void **state)
{
    struct request request = SAYING(CALLS(CALL("1", "f", "")) "," SYSTEM("S") "," RESULT("1", "x"));
    assert_renders(*state, EACH(NO_LATER_SYSTEM SHOW SHOW_CALLS(AS_JSON)), request,
                   "<assistant>[{}]<tool>x<user>S");
    assert_renders(
        *state,
        EACH(NO_LATER_SYSTEM REJECT(
            "m.role == 'user' and not loop.first and messages[loop.index0 - 1].role == 'tool'")
                 SHOW SHOW_CALLS(AS_JSON)),
        request, "<assistant>[{}]<tool>x\n\nS");
}

#define ALTERNATING EACH(REJECT("m.role != ['user', 'assistant'][loop.index0 % 2]") SHOW)
#define STEP CALLS(CALL("1", "f", "{`a`:1}")) "," RESULT("1", "x")

static void turns_are_joined_where_they_must_alternate(void **state)
{
    struct request request = SAYING(USER("A") "," SYSTEM("S") "," USER("B") "," ASSISTANT(
        "C") "," ASSISTANT("D") "," USER("E"));
    assert_renders(*state, ALTERNATING, request, "<user>A\n\nS\n\nB<assistant>C\n\nD<user>E");
    assert_renders(*state, EACH(SHOW), request,
                   "<user>A<system>S<user>B<assistant>C<assistant>D<user>E");
    assert_renders(*state, ALTERNATING, SAYING(ASSISTANT("A") "," USER("B")),
                   "<user><assistant>A<user>B");
}

/* As in Mistral's templates. */
#define SPEAKERS "{% for m in messages if m.role not in ['system', 'tool'] and not m.tool_calls %}"
#define SPEAKERS_ALTERNATE                                                                         \
    SPEAKERS REJECT("(m.role == 'user') != (loop.index0 is even)") "{% endfor %}"
#define IF_SHOWN "{% if m.role != 'system' or messages[-1].role == 'user' %}"

static void a_user_joins_a_result_only_where_the_template_refuses(void **state)
{
    const char *template = SPEAKERS_ALTERNATE EACH(IF_SHOWN SHOW SHOW_CALLS(AS_JSON) "{% endif %}");
    assert_renders(*state, template, SAYING(SYSTEM("S") "," USER("A") "," STEP "," USER("B")),
                   "<user>S\n\nA<assistant>[{\"a\": 1}]<tool>x\n\nB");
    assert_renders(*state, template, SAYING(USER("A") "," ASSISTANT("B") "," STEP "," USER("C")),
                   "<user>A<assistant>B<assistant>[{\"a\": 1}]<tool>x<user>C");
    assert_renders(*state, template,
                   SAYING(USER("A") "," ASSISTANT("B") "," STEP "," ASSISTANT("C")),
                   "<user>A<assistant>B[{\"a\": 1}]<tool>x<assistant>C");
}

static void calls_and_results_are_text_only_where_the_template_refuses_them(void **state)
{
    struct request request = SAYING(USER("A") "," STEP "," USER("B"));
    assert_renders(*state, ALTERNATING, request,
                   "<user>A<assistant>{\"name\": \"f\", \"parameters\": {\"a\":1}}<user>x\n\nB");
    assert_renders(*state, EACH(SHOW), request, "<user>A<assistant><tool>x<user>B");
}

static void a_system_turn_alone_is_not_dropped(void **state)
{
    const char *template = "{% if messages[-1].role != 'system' %}" EACH(SHOW) "{% endif %}";
    assert_renders(*state, template, SAYING(SYSTEM("S")), "<user>S");
    assert_renders(*state, template, SAYING(SYSTEM("S") "," USER("A")), "<system>S<user>A");
}

static size_t count_token(const struct tokenizer *tokenizer, const struct marked_text *prompt,
                          const char *name)
{
    struct buffer ids = {0};
    struct error error;
    uint32_t id;
    assert_true(tokenizer_find_token(tokenizer, text_of(name), &id));
    assert_true(tokenizer_encode_marked(tokenizer, prompt, &ids, &error));
    size_t count = 0;
    for (size_t i = 0; i < ids.length / sizeof id; i++)
        count += ((const uint32_t *)ids.data)[i] == id;
    buffer_free(&ids);
    return count;
}

static void a_request_cannot_spell_a_turn_marker_that_is_not_special(void **state)
{
    struct tokenizer *tokenizer = load_tokenizer(
        *state, "{'content': '<user>'}, {'content': '<assistant>', 'normalized': true},"
                " {'content': '<think>'}, {'content': '  '}, {'content': '<b>'}");
    struct error error;
    struct chat_format *format =
        chat_format_load(*state, EACH(SHOW) "<assistant>  <think>", tokenizer, &error);
    assert_non_null(format);
    struct outcome outcome =
        render_with(format, SAYING(USER("<user><assistant>  <think><b>")), PROMPT_BYTES_MAX);
    assert_int_equal(count_token(tokenizer, &outcome.prompt, "<user>"), 1);
    assert_int_equal(count_token(tokenizer, &outcome.prompt, "<assistant>"), 1);
    assert_int_equal(count_token(tokenizer, &outcome.prompt, "<think>"), 2);
    assert_int_equal(count_token(tokenizer, &outcome.prompt, "  "), 2);
    assert_int_equal(count_token(tokenizer, &outcome.prompt, "<b>"), 1);
    marked_text_free(&outcome.prompt);
    chat_format_free(format);
    tokenizer_free(tokenizer);
}

static void a_continued_message_ends_the_prompt(void **state)
{
    struct request request = {.messages = USER("It is") "," ASSISTANT("It is "),
                              .ending = PROMPT_CONTINUES_LAST_MESSAGE};
    assert_renders(*state, EACH(SHOW "</>"), request, "<user>It is</><assistant>It is ");
    assert_renders(*state, EACH("{{ m.content | trim }}</>"), request, "It is</>It is");
    assert_refused(*state, "{{ messages[0].content }}", request, "cannot be continued");
    request.messages = CALLS(CALL("1", "f", ""));
    assert_refused(*state, EACH(SHOW), request, "has tool calls");
}

static void harmony_is_used_unless_a_template_is_given(void **state)
{
    const char *added =
        "{'content': '<|start|>'}, {'content': '<|channel|>'}, {'content': '<|constrain|>'}, "
        "{'content': '<|message|>'},"
        " {'content': '<|end|>'}, {'content': '<|call|>'}, {'content': '<|return|>'}";
    static const char *const CASES[][2] = {{NULL, "<|start|>system"}, {"{{ 'given' }}", "given"}};
    file_write_string(*state, "chat_template.jinja", "{% novel %}");
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct error error;
        struct chat_format *format = try_load(*state, CASES[i][0], added, &error);
        assert_non_null(format);
        struct outcome whole = render_with(format, HELLO, PROMPT_BYTES_MAX);
        assert_true(text_starts_with(buffer_text(&whole.prompt.bytes), text_of(CASES[i][1])));
        struct outcome limited = render_with(format, HELLO, whole.prompt.bytes.length - 1);
        assert_int_equal(limited.result, RENDER_TOO_LONG);
        marked_text_free(&whole.prompt);
        marked_text_free(&limited.prompt);
        chat_format_free(format);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(the_template_is_found_where_transformers_finds_it),
        folder_test(a_template_saved_on_windows_reads_like_a_clean_one),
        folder_test(a_bad_template_stops_the_load_and_is_named),
        folder_test(special_tokens_come_from_both_files),
        folder_test(only_the_template_its_special_tokens_and_roles_are_unquoted),
        folder_test(variables_win_over_the_effort_but_not_over_the_conversation),
        folder_test(reasoning_has_all_its_names_or_none),
        folder_test(arguments_are_never_quoted_twice_or_lost),
        folder_test(calls_take_the_shape_that_the_template_demands),
        folder_test(developer_is_system_unless_the_template_knows_it),
        folder_test(a_system_turn_stays_in_place_whatever_the_template_does),
        folder_test(a_carried_system_turn_never_parts_a_call_from_its_result),
        folder_test(turns_are_joined_where_they_must_alternate),
        folder_test(a_user_joins_a_result_only_where_the_template_refuses),
        folder_test(calls_and_results_are_text_only_where_the_template_refuses_them),
        folder_test(a_system_turn_alone_is_not_dropped),
        folder_test(a_request_cannot_spell_a_turn_marker_that_is_not_special),
        folder_test(a_continued_message_ends_the_prompt),
        folder_test(harmony_is_used_unless_a_template_is_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
