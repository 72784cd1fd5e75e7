#include "server/api/chat/history.h"

#include "model/chat/conversation.h"
#include "server/api/json_writer.h"

static const char FIELD[] = "messages";

static const json_t *text_of_part(const json_t *part)
{
    if (json_is_string(part)) return part;
    if (has_type(part, "refusal")) return field(part, "refusal");
    if (has_type(part, "tool_reference")) return field(part, "tool_name");
    if (has_type(part, "document") && has_type(field(part, "source"), "text"))
        return field(field(part, "source"), "data");
    bool is_text = has_type(part, "text") || has_type(part, "input_text") ||
                   has_type(part, "output_text") || has_type(part, "reasoning_text") ||
                   has_type(part, "summary_text") || !field(part, "type");
    return is_text ? field(part, "text") : NULL;
}

/* Refusing what a tool returned would end an agent's session, as it stays in the history. */
static void write_stand_in(const json_t *part, struct buffer *text)
{
    buffer_append_text(text, text_of("["));
    buffer_append_text(text, field_text(part, "type"));
    buffer_append_text(text, text_of(" left out: only text can be read]"));
}

static bool join_parts(const json_t *parts, bool is_from_tool, const char *name,
                       struct buffer *text, struct refusal *refusal)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *string = text_of_part(part);
        if (i > 0) buffer_append_text(text, text_of("\n"));
        if (json_is_string(string))
            buffer_append_text(text, json_text(string));
        else if (is_from_tool && *type_of(part))
            write_stand_in(part, text);
        else
            return REFUSE(refusal, name,
                          "a part of type '%.32s' has no text, and only text is supported",
                          type_of(part));
    }
    return !text->failed || REFUSE_NO_MEMORY(refusal);
}

bool put_content(json_t *message, const char *key, const json_t *content, const char *name,
                 struct refusal *refusal)
{
    if (json_is_string(content)) return share_member(message, key, content, refusal);
    if (content && !json_is_array(content))
        return REFUSE(refusal, name, "content must be a string or a list of parts");
    struct buffer text = {0};
    bool ok = join_parts(content, field_is(message, "role", "tool"), name, &text, refusal) &&
              put_member(message, key, json_of_text(buffer_text(&text)), refusal);
    buffer_free(&text);
    return ok;
}

/* An empty string is left out. */
static bool copy_string(const json_t *from, const char *key, json_t *to, const char *new_key,
                        struct refusal *refusal)
{
    const json_t *value = field(from, key);
    if (value && !json_is_string(value)) return REFUSE(refusal, FIELD, "%s must be a string", key);
    return json_string_length(value) == 0 || share_member(to, new_key, value, refusal);
}

/* `names` maps the id of each call so far to its function. */
static bool read_call(const json_t *call, json_t *calls, json_t *names, struct refusal *refusal)
{
    const json_t *function = field(call, "function"), *name = field(function, "name");
    const json_t *id = field(call, "id"), *arguments = field(function, "arguments");
    if (!json_is_string(name) || (id && !json_is_string(id)))
        return REFUSE(refusal, FIELD, "a tool call needs strings as its id and function.name");
    if (json_string_length(name) > MAX_FUNCTION_NAME_BYTES)
        return REFUSE(refusal, FIELD, "a function's name may have at most %d bytes",
                      MAX_FUNCTION_NAME_BYTES);
    json_t *text = !arguments                  ? json_string("")
                   : json_is_string(arguments) ? json_incref((json_t *)arguments)
                                               : json_spelled(arguments);
    const char *id_text = id ? json_string_value(id) : "";
    return add_item(calls,
                    json_pack("{ss ss s{sO so}}", "id", id_text, "type", "function", "function",
                              "name", name, "arguments", text),
                    refusal) &&
           share_member(names, id_text, name, refusal);
}

static bool read_assistant_turn(const json_t *from, json_t *to, json_t *names,
                                struct refusal *refusal)
{
    if (!copy_string(from, "reasoning_content", to, "reasoning_content", refusal) ||
        !copy_string(from, "reasoning", to, "reasoning_content", refusal))
        return false;
    if (field(from, "function_call"))
        return REFUSE(refusal, FIELD, "function_call is not supported: use tool_calls");
    const json_t *calls = field(from, "tool_calls");
    if (calls && !json_is_array(calls)) return REFUSE(refusal, FIELD, "tool_calls must be a list");
    if (json_array_size(calls) == 0) return true;
    if (!put_member(to, "tool_calls", json_array(), refusal)) return false;
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!read_call(json_array_get(calls, i), json_object_get(to, "tool_calls"), names, refusal))
            return false;
    return true;
}

static bool read_tool_result(const json_t *from, json_t *to, const json_t *names,
                             struct refusal *refusal)
{
    if (!copy_string(from, "tool_call_id", to, "tool_call_id", refusal)) return false;
    const char *id = json_string_value(field(to, "tool_call_id"));
    const json_t *name = json_object_get(names, id ? id : "");
    return !name || share_member(to, "name", name, refusal);
}

static bool read_message(const json_t *from, json_t *messages, json_t *names,
                         struct refusal *refusal)
{
    static const char *const ROLES[] = {"system", "developer", "user", "assistant", "tool", NULL};
    const char *role = one_of(field(from, "role"), ROLES);
    if (!role)
        return REFUSE(refusal, FIELD, "role must be system, developer, user, assistant or tool");
    const json_t *content = field(from, field(from, "content") ? "content" : "refusal");
    json_t *to = json_pack("{ss}", "role", role);
    if (!add_item(messages, to, refusal) || !put_content(to, "content", content, FIELD, refusal) ||
        !copy_string(from, "name", to, "name", refusal))
        return false;
    if (strcmp(role, "assistant") == 0) return read_assistant_turn(from, to, names, refusal);
    return strcmp(role, "tool") != 0 || read_tool_result(from, to, names, refusal);
}

bool read_history(const json_t *body, json_t **messages, struct refusal *refusal)
{
    const json_t *given = field(body, FIELD);
    *messages = json_array();
    if (json_array_size(given) == 0)
        return REFUSE(refusal, FIELD, "messages must be a list that is not empty");
    json_t *names = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(given); i++) {
        ok = read_message(json_array_get(given, i), *messages, names, refusal);
        if (!ok) error_prefix(&refusal->error, "messages[%zu]", i);
    }
    json_decref(names);
    return ok;
}
