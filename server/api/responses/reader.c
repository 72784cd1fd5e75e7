/* Translates the body of POST /v1/responses into a chat's. */
#include "server/api/chat/chat.h"
#include "server/api/json_writer.h"
#include "server/api/responses/responses.h"
#include "server/api/responses/tools.h"

static bool add_message(struct translation *translation, const json_t *item)
{
    static const char *const ROLES[] = {"user", "assistant", "system", "developer", NULL};
    const char *role = one_of(field(item, "role"), ROLES);
    if (!role)
        return REFUSE(translation->refusal, "input",
                      "role must be user, assistant, system or developer");
    const json_t *content = field(item, "content");
    return strcmp(role, "assistant") == 0 ? translation_add_answer(translation, content)
                                          : translation_add_message(translation, role, content);
}

static bool add_call(struct translation *translation, const json_t *item, json_t *arguments)
{
    return translation_add_call(translation, field(item, "call_id"),
                                function_name_of(item, field(item, "namespace")), arguments);
}

static bool add_input_item(struct translation *translation, const json_t *item)
{
    const json_t *content = field(item, "content");
    if (!field(item, "type") || has_type(item, "message")) return add_message(translation, item);
    if (has_type(item, "agent_message"))
        return translation_add_message(translation, "user", content);
    if (has_type(item, "reasoning"))
        return translation_add_reasoning(
            translation, asks_for_something(content) ? content : field(item, "summary"));
    if (has_type(item, "function_call"))
        return add_call(translation, item, json_incref(field(item, "arguments")));
    if (has_type(item, "custom_tool_call"))
        return add_call(translation, item,
                        json_pack("{sO?}", CUSTOM_TOOL_PARAMETER, field(item, "input")));
    if (has_type(item, "function_call_output") || has_type(item, "custom_tool_call_output"))
        return translation_add_result(translation, field(item, "call_id"), field(item, "output"));
    if (has_type(item, "web_search_call")) return true; /* it holds no results */
    if (has_type(item, "item_reference"))
        return REFUSE(
            translation->refusal, "input",
            "an item_reference is not supported, as nothing is stored: set store to false");
    return REFUSE(translation->refusal, "input", "an item of the type '%.32s' is not supported",
                  type_of(item));
}

static bool add_input(struct translation *translation, const json_t *body)
{
    const json_t *instructions = field(body, "instructions"), *input = field(body, "input");
    if (instructions && !json_is_string(instructions))
        return REFUSE(translation->refusal, "instructions", "instructions must be a string");
    if (asks_for_something(instructions) &&
        !translation_add_message(translation, "system", instructions))
        return false;
    if (json_is_string(input)) return translation_add_message(translation, "user", input);
    if (json_array_size(input) == 0)
        return REFUSE(translation->refusal, "input",
                      "input must be a string, or a list that is not empty");
    for (size_t i = 0; i < json_array_size(input); i++) {
        if (add_input_item(translation, json_array_get(input, i))) continue;
        error_prefix(&translation->refusal->error, "input[%zu]", i);
        return false;
    }
    return true;
}

static bool wants_logprobs(const json_t *body)
{
    const json_t *include = field(body, "include");
    for (size_t i = 0; i < json_array_size(include); i++)
        if (is_word(json_array_get(include, i), "message.output_text.logprobs")) return true;
    return json_number_value(field(body, "top_logprobs")) > 0;
}

static bool check_stateless(const json_t *body, struct refusal *refusal)
{
    static const char *const STATEFUL[] = {"previous_response_id", "conversation", "prompt",
                                           "background", NULL};
    return refuse_fields(body, STATEFUL, refusal) ||
           REFUSE(refusal, refusal->field,
                  "%s is not supported, as nothing is stored: send the whole conversation as input",
                  refusal->field);
}

static bool translate(struct translation *translation, const json_t *body, json_t *origins,
                      struct refusal *refusal)
{
    uint32_t max_tokens = 0;
    return translation_begin(translation, body, "input", refusal) &&
           check_stateless(body, refusal) &&
           field_count(body, "max_output_tokens", 0, UINT32_MAX, &max_tokens, refusal) &&
           translation_set(translation, "max_tokens", field(body, "max_output_tokens")) &&
           translation_set(translation, "logprobs", json_boolean(wants_logprobs(body))) &&
           translation_set_format(translation, field(field(body, "text"), "format")) &&
           add_input(translation, body) && translate_tools(translation, body, origins);
}

static void name_own_field(struct refusal *refusal)
{
    static const char *const NAMES[][2] = {
        {"messages", "input"},
        {"max_tokens", "max_output_tokens"},
        {"response_format", "text.format"},
        {"reasoning_effort", "reasoning.effort"},
        {"logprobs", "top_logprobs"},
    };
    for (size_t i = 0; i < COUNT_OF(NAMES) && refusal->field; i++)
        if (strcmp(refusal->field, NAMES[i][0]) == 0) refusal->field = NAMES[i][1];
}

static bool repeat_fields(struct request *request, const json_t *body, struct refusal *refusal)
{
    static const char *const DEFAULTS[][2] = {
        {"instructions", "null"},    {"max_output_tokens", "null"},
        {"metadata", "{}"},          {"parallel_tool_calls", "true"},
        {"reasoning", "null"},       {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""}, {"tools", "[]"},
        {"top_logprobs", "0"},
    };
    struct buffer *out = &request->repeated_fields;
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++) {
        buffer_printf(out, ",\"%s\":", DEFAULTS[i][0]);
        if (field(body, DEFAULTS[i][0]))
            write_json_value(out, field(body, DEFAULTS[i][0]));
        else
            write_json(out, DEFAULTS[i][1]);
    }
    buffer_printf(out, ",\"temperature\":%g,\"top_p\":%g", request->sampling.temperature,
                  request->sampling.top_p);
    write_json(out, ",\"store\":false,\"previous_response_id\":null,\"truncation\":\"disabled\"");
    return !out->failed || REFUSE_NO_MEMORY(refusal);
}

bool responses_read(struct request *request, const json_t *body, const struct served_model *model,
                    uint64_t random_seed, struct refusal *refusal)
{
    request->tool_origins = json_object();
    struct translation translation;
    bool ok = translate(&translation, body, request->tool_origins, refusal) &&
              chat_read(request, translation.chat, model, random_seed, refusal) &&
              repeat_fields(request, body, refusal);
    if (!ok) name_own_field(refusal);
    json_decref(translation.chat);
    return ok;
}
