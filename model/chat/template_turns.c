#include "model/chat/template_turns.h"

#include "base/buffer.h"
#include "base/json_print.h"
#include "model/chat/message_parts.h"
#include "model/chat/template_messages.h"

/* Frees `text`. */
static bool set_text(json_t *message, const char *key, struct buffer *text)
{
    json_t *string = json_of_text(buffer_text(text));
    bool ok = json_object_set_new(message, key, string) == 0 && !text->failed;
    buffer_free(text);
    return ok;
}

/* As the model writes it, so that the prefix cache holds the call already. */
static void write_call(struct buffer *content, const json_t *call)
{
    const json_t *name = json_object_get(json_object_get(call, "function"), "name");
    buffer_printf(content, "%s{\"name\": ", content->length > 0 ? "\n" : "");
    json_print(content, name, 0);
    buffer_append_text(content, text_of(", \"parameters\": "));
    buffer_append_text(content, call_arguments(call));
    buffer_append_text(content, text_of("}"));
}

static bool move_calls_to_content(json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    if (!calls) return true;
    struct buffer content = {0};
    buffer_append_text(&content, field_text(message, "content"));
    for (size_t i = 0; i < json_array_size(calls); i++)
        write_call(&content, json_array_get(calls, i));
    json_object_del(message, "tool_calls");
    return set_text(message, "content", &content);
}

static bool give_result_to_user(json_t *message)
{
    if (!field_is(message, "role", "tool")) return true;
    json_object_del(message, "name");
    json_object_del(message, "tool_call_id");
    return json_object_set_new(message, "role", json_string("user")) == 0;
}

static json_t *kept_if(bool ok, json_t *list)
{
    if (ok) return list;
    json_decref(list);
    return NULL;
}

json_t *turns_with_tools_as_text(const json_t *messages, unsigned quirks)
{
    json_t *out = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(messages); i++) {
        json_t *message = json_copy(json_array_get(messages, i));
        ok = json_array_append_new(out, message) == 0 &&
             (!(quirks & QUIRK_CALLS_AS_TEXT) || move_calls_to_content(message)) &&
             (!(quirks & QUIRK_RESULTS_AS_USER) || give_result_to_user(message));
    }
    return kept_if(ok, out);
}

/* Messages from `start` up to `end`. */
struct run {
    const json_t *messages;
    size_t start, end;
};

static bool join_texts(json_t *joined, const char *key, struct run run)
{
    struct buffer all = {0};
    for (size_t i = run.start; i < run.end; i++) {
        struct text text = field_text(json_array_get(run.messages, i), key);
        if (all.length > 0 && text.length > 0) buffer_append_text(&all, text_of(PARAGRAPH_BREAK));
        buffer_append_text(&all, text);
    }
    if (all.length > 0 || all.failed) return set_text(joined, key, &all);
    buffer_free(&all);
    return true;
}

static bool join_calls(json_t *joined, struct run run)
{
    json_t *all = json_array();
    bool ok = true;
    for (size_t i = run.start; ok && i < run.end; i++) {
        json_t *calls = json_object_get(json_array_get(run.messages, i), "tool_calls");
        ok = !calls || json_array_extend(all, calls) == 0;
    }
    ok = ok && (json_array_size(all) == 0 || json_object_set(joined, "tool_calls", all) == 0);
    json_decref(all);
    return ok;
}

static bool is_reply(const json_t *messages, size_t index)
{
    return field_is(json_array_get(messages, index), "role", "assistant");
}

json_t *turns_with_replies_joined(const json_t *messages)
{
    json_t *out = json_array();
    bool ok = true;
    for (struct run run = {.messages = messages}; ok && run.start < json_array_size(messages);
         run.start = run.end) {
        run.end = run.start + 1;
        while (is_reply(messages, run.start) && is_reply(messages, run.end))
            run.end++;
        json_t *joined = json_copy(json_array_get(messages, run.start));
        ok = json_array_append_new(out, joined) == 0 && join_texts(joined, "content", run) &&
             join_texts(joined, "reasoning_content", run) && join_calls(joined, run);
    }
    return kept_if(ok, out);
}
