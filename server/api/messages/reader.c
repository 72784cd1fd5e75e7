/* Translates the body of POST /v1/messages into a chat's. */
#include "server/api/chat/chat.h"
#include "server/api/chat/translation.h"
#include "server/api/messages/messages.h"

/* Claude Code starts its system prompt with this, and a value that differs in every request. It
 * means nothing to a model, and would keep any prefix from being found in the cache. */
static bool is_billing_header(const json_t *block)
{
    struct text text = field_text(block, "text");
    return text_starts_with(text, text_of("x-anthropic-billing-header:")) &&
           !memchr(text.data, '\n', text.length - 1);
}

static bool add_system(struct translation *translation, const json_t *system)
{
    json_t *blocks = json_is_array(system) ? json_copy((json_t *)system) : NULL;
    if (is_billing_header(json_array_get(blocks, 0))) json_array_remove(blocks, 0);
    if (blocks) system = blocks;
    bool ok = !asks_for_something(system) || translation_add_message(translation, "system", system);
    json_decref(blocks);
    return ok;
}

static bool is_text(const json_t *block)
{
    return !has_type(block, "tool_use") && !has_type(block, "tool_result") &&
           !has_type(block, "thinking") && !has_type(block, "redacted_thinking");
}

/* Text blocks in a row make one message. Empties `run`. */
static bool add_text(struct translation *translation, const char *role, json_t *run)
{
    if (json_array_size(run) == 0) return true;
    bool ok = strcmp(role, "assistant") == 0 ? translation_add_answer(translation, run)
                                             : translation_add_message(translation, role, run);
    json_array_clear(run);
    return ok;
}

static bool add_result(struct translation *translation, const json_t *block)
{
    const json_t *id = field(block, "tool_use_id"), *content = field(block, "content");
    if (!json_is_true(field(block, "is_error")))
        return translation_add_result(translation, id, content);
    /* No chat format has a place for the flag. */
    json_t *parts = json_pack("[s]", "Error:");
    if (json_is_array(content))
        json_array_extend(parts, (json_t *)content);
    else if (content)
        json_array_append(parts, (json_t *)content);
    bool ok = json_array_size(parts) > 0 ? translation_add_result(translation, id, parts)
                                         : REFUSE_NO_MEMORY(translation->refusal);
    json_decref(parts);
    return ok;
}

static bool add_block(struct translation *translation, const json_t *block)
{
    if (has_type(block, "thinking"))
        return translation_add_reasoning(translation, field(block, "thinking"));
    if (has_type(block, "tool_result")) return add_result(translation, block);
    if (!has_type(block, "tool_use")) return true;
    return translation_add_call(translation, field(block, "id"), json_incref(field(block, "name")),
                                json_incref(field(block, "input")));
}

static bool add_turn(struct translation *translation, const json_t *turn)
{
    static const char *const ROLES[] = {"user", "assistant", "system", NULL};
    const char *role = one_of(field(turn, "role"), ROLES);
    if (!role)
        return REFUSE(translation->refusal, "messages", "role must be user, assistant or system");
    const json_t *content = field(turn, "content");
    if (!json_is_array(content)) return translation_add_message(translation, role, content);
    json_t *run = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(content); i++) {
        json_t *block = json_array_get(content, i);
        ok = is_text(block) ? add_item(run, json_incref(block), translation->refusal)
                            : add_text(translation, role, run) && add_block(translation, block);
    }
    ok = ok && add_text(translation, role, run);
    json_decref(run);
    return ok;
}

static bool add_turns(struct translation *translation, const json_t *turns)
{
    size_t count = json_array_size(turns);
    if (count == 0)
        return REFUSE(translation->refusal, "messages",
                      "messages must be a list that is not empty");
    for (size_t i = 0; i < count; i++) {
        if (add_turn(translation, json_array_get(turns, i))) continue;
        error_prefix(&translation->refusal->error, "messages[%zu]", i);
        return false;
    }
    /* A last turn of the assistant's is the start of the reply. */
    const json_t *last = last_item(translation->messages);
    bool is_prefill = field_is(last, "role", "assistant") && !field(last, "tool_calls");
    return !is_prefill || translation_set(translation, "continue_final_message", json_true());
}

/* Tools of any other type are run or described by Anthropic's own service. */
static bool add_tools(struct translation *translation, const json_t *tools)
{
    if (tools && !json_is_array(tools))
        return REFUSE(translation->refusal, "tools", "tools must be a list");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        if (field(tool, "type") && !has_type(tool, "custom") && !field(tool, "input_schema"))
            continue;
        if (!translation_add_tool(translation, json_incref(field(tool, "name")), tool,
                                  field(tool, "input_schema")))
            return false;
    }
    return true;
}

static bool set_tool_choice(struct translation *translation, const json_t *choice)
{
    static const char *const TYPES[] = {"auto", "none", "any", "tool", NULL};
    if (!choice) return true;
    const char *type = one_of(field(choice, "type"), TYPES);
    if (!type)
        return REFUSE(translation->refusal, "tool_choice",
                      "the type of tool_choice must be auto, none, any or tool");
    json_t *translated = has_type(choice, "tool")
                             ? json_pack("{s{sO?}}", "function", "name", field(choice, "name"))
                             : json_string(has_type(choice, "any") ? "required" : type);
    bool allows_several = !json_is_true(field(choice, "disable_parallel_tool_use"));
    return put_member(translation->chat, "tool_choice", translated, translation->refusal) &&
           translation_set(translation, "parallel_tool_calls", json_boolean(allows_several));
}

static bool set_effort(struct translation *translation, const json_t *body)
{
    const json_t *thinking = field(body, "thinking");
    const json_t *effort = field(field(body, "output_config"), "effort");
    bool is_disabled = has_type(thinking, "disabled");
    if (!thinking || (effort && !is_disabled))
        return translation_set(translation, "reasoning_effort", effort);
    return put_member(translation->chat, "reasoning_effort",
                      json_string(is_disabled ? "none" : "medium"), translation->refusal);
}

static bool translate(struct translation *translation, const json_t *body, struct refusal *refusal)
{
    const json_t *format = field(field(body, "output_config"), "format");
    return translation_begin(translation, body, "messages", refusal) &&
           add_system(translation, field(body, "system")) &&
           add_turns(translation, field(body, "messages")) &&
           add_tools(translation, field(body, "tools")) &&
           set_tool_choice(translation, field(body, "tool_choice")) &&
           set_effort(translation, body) &&
           translation_set(translation, "stop", field(body, "stop_sequences")) &&
           translation_set_format(translation, format ? format : field(body, "output_format"));
}

bool messages_read(struct request *request, const json_t *body, const struct served_model *model,
                   uint64_t random_seed, struct refusal *refusal)
{
    static const char *const UNSUPPORTED[] = {"logprobs", "mcp_servers", NULL};
    struct translation translation = {0};
    bool ok = refuse_fields(body, UNSUPPORTED, refusal) && translate(&translation, body, refusal) &&
              chat_read(request, translation.chat, model, random_seed, refusal);
    json_decref(translation.chat);
    return ok;
}

bool messages_count_tokens(const json_t *body, const struct served_model *model, struct buffer *out,
                           struct refusal *refusal)
{
    struct translation translation;
    struct prompt prompt = {0};
    bool ok = translate(&translation, body, refusal) &&
              chat_tokenize(translation.chat, model, &prompt, refusal);
    if (ok) buffer_printf(out, "{\"input_tokens\":%u}", prompt_length(&prompt));
    prompt_free(&prompt);
    json_decref(translation.chat);
    return ok;
}
