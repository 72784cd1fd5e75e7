#include "server/api/chat/translation.h"

#include "server/api/chat/history.h"

bool translation_begin(struct translation *translation, const json_t *body, const char *source,
                       struct refusal *refusal)
{
    json_t *chat = json_copy((json_t *)body);
    *translation = (struct translation){.chat = chat, .source = source, .refusal = refusal};
    json_object_del(chat, "tool_choice");
    json_object_del(chat, "n");
    if (!put_member(chat, "messages", json_array(), refusal) ||
        !put_member(chat, "tools", json_array(), refusal))
        return false;
    translation->messages = json_object_get(chat, "messages");
    translation->tools = json_object_get(chat, "tools");
    return true;
}

static bool begin_message(struct translation *translation, const char *role)
{
    return add_item(translation->messages, json_pack("{ss}", "role", role), translation->refusal);
}

static bool put_text(struct translation *translation, const char *key, const json_t *content)
{
    return put_content(last_item(translation->messages), key, content, translation->source,
                       translation->refusal);
}

bool translation_add_message(struct translation *translation, const char *role,
                             const json_t *content)
{
    return begin_message(translation, role) && put_text(translation, "content", content);
}

bool translation_add_result(struct translation *translation, const json_t *call_id,
                            const json_t *content)
{
    return translation_add_message(translation, "tool", content) &&
           (!call_id || share_member(last_item(translation->messages), "tool_call_id", call_id,
                                     translation->refusal));
}

static bool is_in_assistant_turn(const struct translation *translation)
{
    return field_is(last_item(translation->messages), "role", "assistant");
}

bool translation_add_reasoning(struct translation *translation, const json_t *content)
{
    return !asks_for_something(content) ||
           (begin_message(translation, "assistant") && put_text(translation, "reasoning", content));
}

bool translation_add_answer(struct translation *translation, const json_t *content)
{
    bool joins =
        is_in_assistant_turn(translation) && !field(last_item(translation->messages), "content");
    return (joins || begin_message(translation, "assistant")) &&
           put_text(translation, "content", content);
}

bool translation_add_call(struct translation *translation, const json_t *id, json_t *name,
                          json_t *arguments)
{
    json_t *call =
        json_pack("{sO? s{so? so?}}", "id", id, "function", "name", name, "arguments", arguments);
    if (!is_in_assistant_turn(translation) && !begin_message(translation, "assistant")) {
        json_decref(call);
        return false;
    }
    json_t *turn = last_item(translation->messages);
    if (!field(turn, "tool_calls")) json_object_set_new(turn, "tool_calls", json_array());
    return add_item(json_object_get(turn, "tool_calls"), call, translation->refusal);
}

bool translation_add_tool(struct translation *translation, json_t *name, const json_t *tool,
                          const json_t *parameters)
{
    const json_t *strict = field(tool, "strict");
    return add_item(translation->tools,
                    json_pack("{ss s{so? sO* sO* sO*}}", "type", "function", "function", "name",
                              name, "description", field(tool, "description"), "parameters",
                              parameters, "strict", json_is_false(strict) ? NULL : strict),
                    translation->refusal);
}

bool translation_set(struct translation *translation, const char *key, const json_t *value)
{
    return !value || share_member(translation->chat, key, value, translation->refusal);
}

bool translation_set_format(struct translation *translation, const json_t *format)
{
    if (!has_type(format, "json_schema"))
        return translation_set(translation, "response_format", format);
    return put_member(translation->chat, "response_format",
                      json_pack("{ss sO}", "type", "json_schema", "json_schema", format),
                      translation->refusal);
}
