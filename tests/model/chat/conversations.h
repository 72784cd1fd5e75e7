/* Conversations for tests, as JSON written with single quotes; a backtick is a quote in a string.
 */
#pragma once

#include "base/marked_text.h"
#include "model/chat/conversation.h"
#include "tests/support/errors.h"

#define TURN(role, content) "{'role': '" role "', 'content': '" content "'}"
#define SYSTEM(content) TURN("system", content)
#define USER(content) TURN("user", content)
#define ASSISTANT(content) TURN("assistant", content)
#define CALL(id, name, arguments)                                                                  \
    "{'id': '" id "', 'type': 'function', 'function': {'name': '" name                             \
    "', 'arguments': '" arguments "'}}"
#define CALLS(calls) "{'role': 'assistant', 'content': '', 'tool_calls': [" calls "]}"
#define RESULT(id, content) "{'role': 'tool', 'tool_call_id': '" id "', 'content': '" content "'}"
#define TOOL(members) "{'type': 'function', 'function': {" members "}}"

/* The members of a conversation that are JSON, still as text. `messages` and `tools` lack their
 * brackets. */
struct request {
    const char *messages, *tools, *answer_format, *variables, *effort;
    enum prompt_ending ending;
};

/* NULL for NULL. */
static inline json_t *parse_json(const char *text, bool is_list)
{
    if (!text) return NULL;
    struct buffer json = {0};
    buffer_append_text(&json, text_of(is_list ? "[" : ""));
    for (; *text; text++)
        buffer_append_text(&json, *text == '\''  ? text_of("\"")
                                  : *text == '`' ? text_of("\\\"")
                                                 : (struct text){text, 1});
    buffer_printf(&json, "%s", is_list ? "]" : "");
    json_error_t fault;
    json_t *value = json_loads(json.data, JSON_ALLOW_NUL, &fault);
    if (!value) fail_msg("%s: %s", json.data, fault.text);
    buffer_free(&json);
    return value;
}

static inline struct conversation conversation_make(struct request request)
{
    struct tm noon = {.tm_year = 2031 - 1900, .tm_mon = 2, .tm_mday = 4, .tm_hour = 12};
    return (struct conversation){
        .messages = parse_json(request.messages, true),
        .tools = parse_json(request.tools, true),
        .answer_format = parse_json(request.answer_format, false),
        .template_variables = parse_json(request.variables, false),
        .reasoning_effort = request.effort,
        .ending = request.ending,
        .now = mktime(&noon),
    };
}

static inline void conversation_free(struct conversation *conversation)
{
    json_decref((json_t *)conversation->messages);
    json_decref((json_t *)conversation->tools);
    json_decref((json_t *)conversation->answer_format);
    json_decref((json_t *)conversation->template_variables);
}

/* How often `part` occurs with none of its bytes quoted. */
static inline size_t count_unquoted(const struct marked_text *prompt, const char *part)
{
    size_t count = 0;
    for (size_t at = 0; at < prompt->bytes.length; at++)
        count += text_starts_with((struct text){prompt->bytes.data + at, prompt->bytes.length - at},
                                  text_of(part)) &&
                 !marked_text_quotes(prompt, (struct span){at, at + strlen(part)});
    return count;
}
