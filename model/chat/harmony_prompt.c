#include "model/chat/harmony_prompt.h"

#include <ctype.h>

#include "model/chat/harmony_tokens.h"
#include "model/chat/harmony_tools.h"
#include "model/chat/message_parts.h"

#define DEFAULT_IDENTITY "You are ChatGPT, a large language model trained by OpenAI."
#define INSTRUCTIONS_HEADING "# Instructions\n\n"
#define ASSISTANT_ON HARMONY_START "assistant" HARMONY_CHANNEL

struct prompt {
    const struct conversation *conversation;
    struct marked_text *out;
    size_t start, max_bytes; /* of the prompt in `out` */
    size_t content_end;      /* where the content of the latest message ends in `out` */
    const json_t *calls;     /* of the latest assistant's message */
    size_t result_count;     /* since then */
};

static bool has_room(const struct prompt *prompt)
{
    return prompt->out->bytes.length - prompt->start <= prompt->max_bytes &&
           !marked_text_failed(prompt->out);
}

static void append(struct prompt *prompt, struct text text, bool is_quoted)
{
    if (!has_room(prompt)) return;
    size_t room = prompt->max_bytes - (prompt->out->bytes.length - prompt->start);
    if (text.length > room) text.length = room + 1;
    marked_text_append(prompt->out, text, is_quoted);
}

static void put(struct prompt *prompt, const char *string)
{
    append(prompt, text_of(string), false);
}

static void quote(struct prompt *prompt, struct text text)
{
    append(prompt, text, true);
}

/* White space would end the name, and let the rest pass for another field of the header. */
static void quote_name(struct prompt *prompt, struct text name)
{
    for (size_t i = 0; i < name.length && has_room(prompt); i++)
        quote(prompt, isspace((unsigned char)name.data[i]) ? text_of("_")
                                                           : (struct text){name.data + i, 1});
}

static void put_content(struct prompt *prompt, const json_t *message)
{
    quote(prompt, field_text(message, "content"));
    prompt->content_end = prompt->out->bytes.length;
    put(prompt, HARMONY_END);
}

/* NULL if the effort is not known. */
static const char *reasoning_level(const struct conversation *conversation)
{
    static const char *const LEVELS[][2] = {
        {"none", "low"},  {"minimal", "low"}, {"low", "low"},  {"medium", "medium"},
        {"high", "high"}, {"xhigh", "high"},  {"max", "high"},
    };
    const json_t *variables = conversation->template_variables;
    const json_t *variable = field(variables, "reasoning_effort");
    const char *effort = conversation->reasoning_effort ? conversation->reasoning_effort : "medium";
    if (json_is_false(json_object_get(variables, "enable_thinking"))) effort = "none";
    if (variable) effort = json_text(variable).data;
    for (size_t i = 0; i < COUNT_OF(LEVELS); i++)
        if (strcmp(effort, LEVELS[i][0]) == 0) return LEVELS[i][1];
    return NULL;
}

static bool put_system_message(struct prompt *prompt, struct error *error)
{
    const struct conversation *conversation = prompt->conversation;
    const json_t *identity = json_object_get(conversation->template_variables, "model_identity");
    const char *level = reasoning_level(conversation);
    if (!level) return FAIL(error, "reasoning_effort must be low, medium or high");
    if (identity && !json_is_string(identity))
        return FAIL(error, "model_identity must be a string");
    if (json_array_size(json_object_get(conversation->template_variables, "builtin_tools")) > 0)
        return FAIL(error, "builtin_tools is not supported");
    struct tm today;
    char date[sizeof "2025-08-05"];
    if (!localtime_r(&conversation->now, &today) || !strftime(date, sizeof date, "%F", &today))
        return FAIL(error, "the date is out of range");

    put(prompt, HARMONY_START "system" HARMONY_MESSAGE);
    quote(prompt, identity ? json_text(identity) : text_of(DEFAULT_IDENTITY));
    put(prompt, "\nKnowledge cutoff: 2024-06\nCurrent date: ");
    put(prompt, date);
    put(prompt, "\n\nReasoning: ");
    put(prompt, level);
    put(prompt, "\n\n# Valid channels: analysis, commentary, final. Channel must be included for "
                "every message.");
    if (conversation->tools)
        put(prompt, "\nCalls to these tools must go to the commentary channel: 'functions'.");
    put(prompt, HARMONY_END);
    return true;
}

static void start_section(struct buffer *body)
{
    if (body->length > 0) buffer_append_text(body, text_of("\n\n"));
}

/* Holds the first `instruction_count` messages, the tools and the answer's format, if any. */
static bool put_developer_message(struct prompt *prompt, size_t instruction_count,
                                  struct error *error)
{
    const struct conversation *conversation = prompt->conversation;
    struct buffer body = {0};
    for (size_t i = 0; i < instruction_count; i++) {
        struct text content = field_text(json_array_get(conversation->messages, i), "content");
        if (content.length == 0) continue;
        buffer_append_text(&body, text_of(body.length == 0 ? INSTRUCTIONS_HEADING : "\n\n"));
        buffer_append_text(&body, content);
    }
    size_t instruction_bytes = body.length;
    if (conversation->tools) start_section(&body);
    bool ok = !conversation->tools ||
              harmony_write_tools(conversation->tools, prompt->max_bytes, &body, error);
    if (conversation->answer_format) {
        start_section(&body);
        harmony_write_answer_format(conversation->answer_format, &body);
    }
    if (body.length > 0) put(prompt, HARMONY_START "developer" HARMONY_MESSAGE);
    prompt->content_end = prompt->out->bytes.length + instruction_bytes;
    quote(prompt, buffer_text(&body));
    if (body.length > 0) put(prompt, HARMONY_END);
    prompt->out->bytes.failed |= body.failed;
    buffer_free(&body);
    return ok;
}

static struct text function_name(const json_t *call)
{
    return field_text(json_object_get(call, "function"), "name");
}

/* The recipient follows the channel, as the model itself writes it, so that the prefix cache holds
 * the call already. */
static void put_call(struct prompt *prompt, const json_t *call)
{
    put(prompt, ASSISTANT_ON "commentary to=functions.");
    quote_name(prompt, function_name(call));
    put(prompt, " " HARMONY_CONSTRAIN "json" HARMONY_MESSAGE);
    quote(prompt, call_arguments(call));
    put(prompt, HARMONY_CALL);
}

static bool is_continued(const struct conversation *conversation, size_t index)
{
    return conversation->ending == PROMPT_CONTINUES_LAST_MESSAGE &&
           index + 1 == json_array_size(conversation->messages);
}

/* A message with nothing but reasoning was cut off before its answer. */
static bool is_answer(const json_t *message)
{
    return field_is(message, "role", "assistant") && !json_object_get(message, "tool_calls") &&
           (field_text(message, "content").length > 0 ||
            !json_object_get(message, "reasoning_content"));
}

static void put_assistant(struct prompt *prompt, size_t index, bool keeps_reasoning)
{
    const json_t *message = json_array_get(prompt->conversation->messages, index);
    struct text reasoning = field_text(message, "reasoning_content");
    prompt->calls = json_object_get(message, "tool_calls");
    prompt->result_count = 0;
    if (keeps_reasoning && reasoning.length > 0) {
        put(prompt, ASSISTANT_ON "analysis" HARMONY_MESSAGE);
        quote(prompt, reasoning);
        put(prompt, HARMONY_END);
    }
    if (field_text(message, "content").length > 0 || is_answer(message) ||
        is_continued(prompt->conversation, index)) {
        put(prompt, prompt->calls ? ASSISTANT_ON "commentary" HARMONY_MESSAGE
                                  : ASSISTANT_ON "final" HARMONY_MESSAGE);
        put_content(prompt, message);
    }
    for (size_t i = 0; i < json_array_size(prompt->calls); i++)
        put_call(prompt, json_array_get(prompt->calls, i));
}

/* A result without a name belongs to the call in the same position. */
static void put_result(struct prompt *prompt, const json_t *message)
{
    struct text name = field_text(message, "name");
    if (name.length == 0) name = function_name(json_array_get(prompt->calls, prompt->result_count));
    prompt->result_count++;
    put(prompt, HARMONY_START "functions.");
    quote_name(prompt, name.length > 0 ? name : text_of("unknown"));
    put(prompt, " to=assistant" HARMONY_CHANNEL "commentary" HARMONY_MESSAGE);
    put_content(prompt, message);
}

static void put_user(struct prompt *prompt, const json_t *message)
{
    struct text name = field_text(message, "name");
    put(prompt, name.length > 0 ? HARMONY_START "user:" : HARMONY_START "user");
    quote_name(prompt, name);
    put(prompt, HARMONY_MESSAGE);
    put_content(prompt, message);
}

/* The index of the first message after the last finished answer. */
static size_t running_turn_start(const struct conversation *conversation)
{
    size_t start = json_array_size(conversation->messages);
    while (start > 0 && (is_continued(conversation, start - 1) ||
                         !is_answer(json_array_get(conversation->messages, start - 1))))
        start--;
    return start;
}

/* Says whether it came to the last message. */
static bool put_turns(struct prompt *prompt, size_t first)
{
    const json_t *messages = prompt->conversation->messages;
    size_t running_start = running_turn_start(prompt->conversation);
    for (size_t i = first; i < json_array_size(messages); i++) {
        if (!has_room(prompt)) return false;
        const json_t *message = json_array_get(messages, i);
        if (is_instruction(message)) {
            put(prompt, HARMONY_START "developer" HARMONY_MESSAGE INSTRUCTIONS_HEADING);
            put_content(prompt, message);
        } else if (field_is(message, "role", "assistant")) {
            put_assistant(prompt, i, i >= running_start);
        } else if (field_is(message, "role", "tool")) {
            put_result(prompt, message);
        } else {
            put_user(prompt, message);
        }
    }
    return true;
}

bool harmony_write_prompt(const struct conversation *conversation, size_t max_bytes,
                          struct marked_text *out, struct error *error)
{
    struct prompt prompt = {.conversation = conversation,
                            .out = out,
                            .start = out->bytes.length,
                            .max_bytes = max_bytes};
    size_t instruction_count = count_opening_instructions(conversation->messages);
    if (!put_system_message(&prompt, error) ||
        !put_developer_message(&prompt, instruction_count, error))
        return false;
    bool is_whole = put_turns(&prompt, instruction_count);
    if (conversation->ending == PROMPT_OPENS_REPLY) put(&prompt, HARMONY_START "assistant");
    if (conversation->ending == PROMPT_CONTINUES_LAST_MESSAGE && is_whole)
        marked_text_cut(out, prompt.content_end);
    return true;
}
