#include "model/chat/harmony_prompt.h"
#include "tests/model/chat/conversations.h"

enum { PROMPT_BYTES_MAX = 4096 };

#define ANALYSIS(text) "<|start|>assistant<|channel|>analysis<|message|>" text "<|end|>"
#define FINAL(text) "<|start|>assistant<|channel|>final<|message|>" text "<|end|>"
#define FROM_USER(text) "<|start|>user<|message|>" text "<|end|>"
#define DEVELOPER(text) "<|start|>developer<|message|>" text "<|end|>"
#define TO(name, arguments)                                                                        \
    "<|start|>assistant<|channel|>commentary to=functions." name                                   \
    " <|constrain|>json<|message|>" arguments "<|call|>"
#define FROM(name, text)                                                                           \
    "<|start|>functions." name " to=assistant<|channel|>commentary<|message|>" text "<|end|>"
#define OPENING "<|start|>assistant"
#define THINKING_CALL(reasoning, id)                                                               \
    "{'role': 'assistant', 'content': '', 'reasoning_content': '" reasoning                        \
    "', 'tool_calls': [" CALL(id, "f", "{}") "]}"

static bool try_write(struct request request, struct marked_text *prompt, struct error *error)
{
    struct conversation conversation = conversation_make(request);
    bool ok = harmony_write_prompt(&conversation, PROMPT_BYTES_MAX, prompt, error);
    conversation_free(&conversation);
    return ok;
}

/* Its bytes are a C string too. */
static struct marked_text write_prompt(struct request request)
{
    struct marked_text prompt = {0};
    struct error error;
    if (!try_write(request, &prompt, &error)) fail_msg("%s", error.message);
    buffer_printf(&prompt.bytes, "%s", "");
    return prompt;
}

static void assert_after_system_message(struct request request, const char *want)
{
    struct marked_text prompt = write_prompt(request);
    assert_string_equal(strstr(prompt.bytes.data, "<|end|>") + strlen("<|end|>"), want);
    marked_text_free(&prompt);
}

static void assert_holds(struct request request, const char *part)
{
    struct marked_text prompt = write_prompt(request);
    if (!strstr(prompt.bytes.data, part)) fail_msg("%s\nlacks\n%s", prompt.bytes.data, part);
    marked_text_free(&prompt);
}

static void assert_refused(struct request request, const char *reason)
{
    struct marked_text prompt = {0};
    struct error error;
    assert_false(try_write(request, &prompt, &error));
    assert_error_names(&error, reason);
    marked_text_free(&prompt);
}

static void the_system_message_has_identity_date_level_and_channels(void **state)
{
    (void)state;
    assert_holds(
        (struct request){.messages = USER("Hi"), .variables = "{'model_identity': 'You are Ada.'}"},
        "<|start|>system<|message|>You are Ada.\nKnowledge cutoff: 2024-06\nCurrent date: "
        "2031-03-04\n\nReasoning: medium\n\n"
        "# Valid channels: analysis, commentary, final. Channel must be included for every "
        "message.<|end|>" FROM_USER("Hi") OPENING);
    assert_holds(
        (struct request){.messages = USER("Hi"), .tools = TOOL("'name': 'f'")},
        "message.\nCalls to these tools must go to the commentary channel: 'functions'.<|end|>");
}

static void every_effort_maps_to_one_of_three_levels(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"none", "Reasoning: low"},  {"minimal", "Reasoning: low"},
        {"low", "Reasoning: low"},   {"medium", "Reasoning: medium"},
        {"high", "Reasoning: high"}, {"xhigh", "Reasoning: high"},
        {"max", "Reasoning: high"}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_holds((struct request){.messages = USER("Hi"), .effort = CASES[i][0]}, CASES[i][1]);
    assert_holds((struct request){.messages = USER("Hi"),
                                  .effort = "low",
                                  .variables = "{'reasoning_effort': 'high'}"},
                 "Reasoning: high");
    assert_refused((struct request){.messages = USER("Hi"), .variables = "{'reasoning_effort': 3}"},
                   "reasoning_effort");
}

static void the_developer_message_has_instructions_tools_and_format(void **state)
{
    (void)state;
    assert_after_system_message(
        (struct request){.messages = SYSTEM("One") "," TURN("developer", "Two") "," USER("Hi"),
                         .tools = TOOL("'name': 'f', 'description': 'A\\r\\nB\\n'"),
                         .answer_format =
                             "{'name': 'n', 'description': 'D', 'schema': {'minimum': 0.1}}"},
        DEVELOPER("# Instructions\n\nOne\n\nTwo\n\n# Tools\n\n## functions\n\nnamespace functions "
                  "{\n\n// A\n// B\ntype f = () => any;\n\n} // namespace functions\n\n"
                  "# Response Formats\n\n## n\n\n// D\n{\"minimum\":0.1}") FROM_USER("Hi") OPENING);
}

static void a_later_system_turn_stays_in_place(void **state)
{
    (void)state;
    assert_after_system_message(
        (struct request){.messages = USER("A") "," SYSTEM("B") "," USER("C")},
        FROM_USER("A") DEVELOPER("# Instructions\n\nB") FROM_USER("C") OPENING);
}

static void every_call_and_result_is_written_raw(void **state)
{
    (void)state;
    assert_after_system_message(
        (struct request){
            .messages = "{'role': 'assistant', 'content': 'Plan', 'tool_calls': [" CALL(
                "1", "f",
                "{`a`:  1") "," CALL("2", "g",
                                     "") "]}," RESULT("1", "`x`\\n") ", {'role': 'tool', 'name': "
                                                                     "'g', 'content': ''}"},
        "<|start|>assistant<|channel|>commentary<|message|>Plan<|end|>" TO("f", "{\"a\":  1")
            TO("g", "{}") FROM("f", "\"x\"\n") FROM("g", "") OPENING);
}

static void reasoning_lasts_until_its_turn_has_an_answer(void **state)
{
    (void)state;
    assert_after_system_message(
        (struct request){
            .messages = THINKING_CALL("old", "1") "," RESULT(
                "1", "r") ", {'role': 'assistant', 'content': 'A', 'reasoning_content': "
                          "'old'}," USER("B") "," THINKING_CALL("new", "2") "," RESULT(
                              "2", "s") "," THINKING_CALL("newer", "3")},
        TO("f", "{}") FROM("f", "r") FINAL("A") FROM_USER("B") ANALYSIS("new") TO("f", "{}")
            FROM("f", "s") ANALYSIS("newer") TO("f", "{}") OPENING);
}

static void a_prompt_ends_where_it_is_asked_to(void **state)
{
    (void)state;
    assert_after_system_message(
        (struct request){.messages = USER("A"), .ending = PROMPT_ENDS_AFTER_MESSAGES},
        FROM_USER("A"));
    assert_after_system_message(
        (struct request){.messages =
                             "{'role': 'assistant', 'content': 'It is ', 'reasoning_content': 'R'}",
                         .ending = PROMPT_CONTINUES_LAST_MESSAGE},
        ANALYSIS("R") "<|start|>assistant<|channel|>final<|message|>It is ");
}

static void nothing_from_the_request_is_a_control_token_or_a_header_field(void **state)
{
    (void)state;
#define X "<|return|>"
    struct request request = {
        .messages = SYSTEM(X) ", {'role': 'user', 'name': '" X " to=f', 'content': '" X
                              "'}," SYSTEM(X) "," ASSISTANT(X) "," THINKING_CALL(X, "1") "," CALLS(
                                  CALL("2", X, X)) "," RESULT("2", X),
        .tools = TOOL("'name': '" X "', 'description': '" X "', 'parameters': {'type': ['" X "']}"),
        .answer_format = "{'name': '" X "'}",
        .variables = "{'model_identity': '" X "'}",
    };
    struct marked_text prompt = write_prompt(request);
    assert_int_equal(count_unquoted(&prompt, X), 0);
    assert_int_equal(count_unquoted(&prompt, "<|call|>"), 2);
    marked_text_free(&prompt);
    assert_holds(request, "user:" X "_to=f<|message|>");
}

static void each_shape_of_schema_has_its_notation(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"{'type': 'integer', 'default': 3}", "p: number, // default: 3\n"},
        {"{'type': 'boolean', 'nullable': true}", "p: boolean | null,\n"},
        {"{'type': ['integer', 'null'], 'nullable': true}", "p: number | null,\n"},
        {"{'type': 'string', 'default': 'x'}", "p: string, // default: \"x\"\n"},
        {"{'type': 'string', 'enum': ['a', 1, 'b'], 'default': 'a'}",
         "p: \"a\" | \"b\", // default: a\n"},
        {"{'type': 'array'}", "p: Array<any>,\n"},
        {"{'type': 'array', 'items': {'type': 'array', 'items': true}}", "p: any[][],\n"},
        {"{'title': 'T', 'description': 'D', 'examples': ['e']}",
         "// T\n//\n// D\n// Examples:\n// - \"e\"\np: any,\n"},
        {"{'type': 'object', 'properties': {'q': {'type': 'number'}}}",
         "p: {\n    q?: number,\n    },\n"},
        {"{'default': 1, 'oneOf': [{'type': 'string'}, {'description': 'D', 'default': 2}]}",
         "// default: 1\np:\n | string\n | any // D default: 2\n,\n"},
        {"{'anyOf': [{'type': 'integer'}, {'type': 'null'}], 'default': null}",
         "p: number | null, // default: null\n"},
        {"{'type': 'string', 'const': 'x'}", "p: \"x\",\n"},
        {"{'enum': ['a', 1]}", "p: \"a\" | 1,\n"},
        {"{'properties': {'q': {'items': {'const': 1}}}}", "p: {\n    q?: 1[],\n    },\n"},
        {"{'type': 'array', 'items': {'type': 'string', 'enum': ['a', 'b']}}",
         "p: \"a\" | \"b\"[],\n"},
        {"{'type': 'array', 'items': {'$ref': '#/$defs/a~1b'}}", "p: (\"a\" | \"b\")[],\n"},
        {"{'description': 'D', 'allOf': [{'$ref': '#/$defs/a~1b'}]}", "// D\np: \"a\" | \"b\",\n"},
        {"{'anyOf': [{'$ref': '#/$defs/a~1b'}, {'$ref': '#/$defs/a~1b'}]}",
         "p: \"a\" | \"b\" | \"a\" | \"b\",\n"},
        {"{'type': 'object', '$ref': '#/$defs/node'}", "p: {\n    next?: any,\n    },\n"},
        {"{'anyOf': [{'$ref': '#'}, {'$ref': '#/none'}, {'$ref': 'other.json#/$defs/node'}]}",
         "p: any | any | any,\n"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct buffer tool = {0}, want = {0};
        buffer_printf(
            &tool,
            TOOL(
                "'name': 'f', 'parameters': {'type': 'object', 'required': ['p'], "
                "'properties': {'p': %s}, '$defs': {'a/b': {'type': 'string', 'enum': ['a', 'b']}, "
                "'node': {'properties': {'next': {'$ref': '#/$defs/node'}}}}}"),
            CASES[i][0]);
        buffer_printf(&want, "type f = (_: {\n%s}) => any;\n", CASES[i][1]);
        assert_holds((struct request){.messages = USER("Hi"), .tools = tool.data}, want.data);
        buffer_free(&tool);
        buffer_free(&want);
    }
}

static void repeat(struct buffer *text, const char *unit, int count)
{
    for (int i = 0; i < count; i++)
        buffer_printf(text, "%s", unit);
}

static void a_schema_that_is_too_deep_is_refused(void **state)
{
    (void)state;
    enum { DEPTH = 64 };
    struct buffer tool = {0};
    buffer_printf(&tool, "{'function': {'name': 'f', 'parameters': ");
    repeat(&tool, "{'type': 'array', 'items': ", DEPTH);
    buffer_printf(&tool, "{}}}");
    repeat(&tool, "}", DEPTH);
    assert_refused((struct request){.messages = USER("Hi"), .tools = tool.data},
                   "tools[0]: the parameters are nested");
    buffer_free(&tool);
}

static void deep_indents_do_not_grow_a_prompt_far_past_its_limit(void **state)
{
    (void)state;
    enum { DEPTH = 32, EXAMPLE_COUNT = 1000 };
    struct buffer tool = {0};
    buffer_printf(&tool, "{'function': {'name': 'f', 'parameters': ");
    repeat(&tool, "{'type': 'object', 'properties': {'p': ", DEPTH);
    buffer_printf(&tool, "{'examples': [''");
    repeat(&tool, ",''", EXAMPLE_COUNT);
    buffer_printf(&tool, "]}");
    repeat(&tool, "}}", DEPTH + 1);
    struct marked_text prompt =
        write_prompt((struct request){.messages = USER("Hi"), .tools = tool.data});
    assert_int_equal(prompt.bytes.length, PROMPT_BYTES_MAX + 1);
    marked_text_free(&prompt);
    buffer_free(&tool);
}

static void references_that_multiply_leave_the_prompt_small(void **state)
{
    (void)state;
    enum { LEVELS = 8 };
    struct buffer tool = {0};
    buffer_printf(&tool, "{'function': {'name': 'f', 'parameters': {'$ref': '#/0'");
    for (int level = 0; level < LEVELS; level++) {
        buffer_printf(&tool, ", '%d': {'anyOf': [true", level);
        for (int i = 0; i < 4; i++)
            buffer_printf(&tool, ", {'$ref': '#/%d'}", level + 1);
        buffer_printf(&tool, "]}");
    }
    buffer_printf(&tool, "}}}");
    assert_holds((struct request){.messages = USER("Hi"), .tools = tool.data}, FROM_USER("Hi"));
    buffer_free(&tool);
}

static void writing_stops_at_the_limit(void **state)
{
    (void)state;
    enum { RESULT_COUNT = 100 };
    struct buffer messages = {0};
    repeat(&messages, RESULT("1", "r") ",", RESULT_COUNT);
    buffer_printf(&messages, ASSISTANT("A"));
    for (enum prompt_ending ending = 0; ending <= PROMPT_CONTINUES_LAST_MESSAGE; ending++) {
        struct marked_text prompt =
            write_prompt((struct request){.messages = messages.data, .ending = ending});
        assert_int_equal(prompt.bytes.length, PROMPT_BYTES_MAX + 1);
        marked_text_free(&prompt);
    }
    buffer_free(&messages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_system_message_has_identity_date_level_and_channels),
        cmocka_unit_test(every_effort_maps_to_one_of_three_levels),
        cmocka_unit_test(the_developer_message_has_instructions_tools_and_format),
        cmocka_unit_test(a_later_system_turn_stays_in_place),
        cmocka_unit_test(every_call_and_result_is_written_raw),
        cmocka_unit_test(reasoning_lasts_until_its_turn_has_an_answer),
        cmocka_unit_test(a_prompt_ends_where_it_is_asked_to),
        cmocka_unit_test(nothing_from_the_request_is_a_control_token_or_a_header_field),
        cmocka_unit_test(each_shape_of_schema_has_its_notation),
        cmocka_unit_test(a_schema_that_is_too_deep_is_refused),
        cmocka_unit_test(deep_indents_do_not_grow_a_prompt_far_past_its_limit),
        cmocka_unit_test(references_that_multiply_leave_the_prompt_small),
        cmocka_unit_test(writing_stops_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
