#include "server/api/chat/tools.h"

#include <ctype.h>

#include "model/chat/conversation.h"

enum { MAX_TOOLS = 1024 };

/* A name goes into JSON and into harmony's headers as it is. */
static bool is_valid_name(struct text name)
{
    for (size_t i = 0; i < name.length; i++) {
        unsigned char byte = name.data[i];
        if (isascii(byte) && (!isgraph(byte) || byte == '"' || byte == '\\')) return false;
    }
    return name.length > 0 && name.length <= MAX_FUNCTION_NAME_BYTES;
}

static bool read_tool(const json_t *tool, json_t *functions, struct refusal *refusal)
{
    if (field(tool, "type") && !has_type(tool, "function"))
        return REFUSE(refusal, "tools", "the type '%.32s' is not supported", type_of(tool));
    const json_t *function = field(tool, "function"), *name = field(function, "name");
    if (!is_valid_name(json_text(name)))
        return REFUSE(refusal, "tools",
                      "a function needs a name of 1 to %d bytes, with no space, quote or backslash",
                      MAX_FUNCTION_NAME_BYTES);
    const json_t *description = field(function, "description");
    const json_t *parameters = field(function, "parameters"), *strict = field(function, "strict");
    if ((description && !json_is_string(description)) ||
        (parameters && !json_is_object(parameters)) || (strict && !json_is_boolean(strict)))
        return REFUSE(refusal, "tools",
                      "description must be a string, parameters an object, and strict a boolean");
    return share_member(functions, json_string_value(name), function, refusal);
}

static bool read_all_tools(const json_t *tools, json_t *functions, struct refusal *refusal)
{
    if (tools && (!json_is_array(tools) || json_array_size(tools) > MAX_TOOLS))
        return REFUSE(refusal, "tools", "tools must be a list of at most %d", MAX_TOOLS);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        if (read_tool(json_array_get(tools, i), functions, refusal)) continue;
        error_prefix(&refusal->error, "tools[%zu]", i);
        return false;
    }
    return true;
}

static bool allow(const json_t *tool, const json_t *functions, struct reply_plan *plan,
                  struct refusal *refusal)
{
    const char *name = json_string_value(field(field(tool, "function"), "name"));
    const json_t *function = name ? json_object_get(functions, name) : NULL;
    if (!function)
        return REFUSE(refusal, "tool_choice", "tool_choice names '%.64s', which is not in tools",
                      name ? name : "");
    return share_member(plan->functions, name, function, refusal);
}

static bool choose_by_object(const json_t *choice, const json_t *functions, struct reply_plan *plan,
                             struct refusal *refusal)
{
    plan->functions = json_object();
    if (!has_type(choice, "allowed_tools")) {
        plan->must_call = plan->allows_one_call = true;
        return allow(choice, functions, plan, refusal);
    }
    const json_t *allowed = field(choice, "allowed_tools"), *tools = field(allowed, "tools");
    plan->must_call = field_is(allowed, "mode", "required");
    plan->limits_names = true;
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!allow(json_array_get(tools, i), functions, plan, refusal)) return false;
    return true;
}

static bool choose(const json_t *choice, json_t *functions, struct reply_plan *plan,
                   struct refusal *refusal)
{
    if (json_is_object(choice)) return choose_by_object(choice, functions, plan, refusal);
    if (is_word(choice, "none")) return true;
    plan->must_call = is_word(choice, "required");
    plan->functions = json_incref(functions);
    return !choice || plan->must_call || is_word(choice, "auto") ||
           REFUSE(refusal, "tool_choice", "tool_choice must be none, auto, required or an object");
}

bool read_tools(const json_t *body, struct reply_plan *plan, const json_t **shown,
                struct refusal *refusal)
{
    const json_t *tools = field(body, "tools");
    json_t *functions = json_object();
    bool allows_several = true;
    bool ok = field_bool(body, "parallel_tool_calls", &allows_several, refusal) &&
              read_all_tools(tools, functions, refusal) &&
              choose(field(body, "tool_choice"), functions, plan, refusal);
    json_decref(functions);
    plan->allows_one_call |= !allows_several;
    if (json_object_size(plan->functions) == 0) {
        json_decref(plan->functions);
        plan->functions = NULL;
    }
    /* A model that is shown tools calls them, so it is shown none that it may not use. */
    *shown = plan->functions ? tools : NULL;
    return ok && (plan->functions || !plan->must_call ||
                  REFUSE(refusal, "tool_choice", "tool_choice requires a call, but of no tool"));
}
