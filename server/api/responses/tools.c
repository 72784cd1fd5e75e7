#include "server/api/responses/tools.h"

#include "model/chat/conversation.h"

json_t *function_name_of(const json_t *item, const json_t *namespace)
{
    const json_t *name = field(item, "name");
    if (json_string_length(namespace) == 0 || !json_is_string(name))
        return json_incref((json_t *)name);
    /* One that is refused anyway is not copied for each of its tools. */
    if (json_string_length(namespace) > MAX_FUNCTION_NAME_BYTES)
        return json_incref((json_t *)namespace);
    return json_sprintf("%s__%s", json_string_value(namespace), json_string_value(name));
}

/* A grammar is shown to the model, and not enforced. */
static json_t *custom_parameters(const json_t *tool)
{
    const char *grammar = json_string_value(field(field(tool, "format"), "definition"));
    json_t *description = grammar ? json_sprintf("Text in this grammar:\n%s", grammar) : NULL;
    return json_pack("{ss s{s{ss so*}} s[s] sb}", "type", "object", "properties",
                     CUSTOM_TOOL_PARAMETER, "type", "string", "description", description,
                     "required", CUSTOM_TOOL_PARAMETER, "additionalProperties", false);
}

/* Tools of other types are run by OpenAI's own service. Clients send them unasked. */
static bool add_tool(struct translation *translation, const json_t *tool, const json_t *namespace,
                     json_t *origins)
{
    bool is_custom = has_type(tool, "custom");
    if (!is_custom && !has_type(tool, "function"))
        return *type_of(tool) || REFUSE(translation->refusal, "tools", "a tool needs a type");
    if (!json_is_string(field(tool, "name")))
        return REFUSE(translation->refusal, "tools", "a tool needs a name, beside its type");
    json_t *name = function_name_of(tool, namespace);
    json_t *custom = is_custom ? custom_parameters(tool) : NULL;
    bool ok = put_member(origins, json_string_value(name),
                         json_pack("{ss sO sO*}", "type", type_of(tool), "name",
                                   field(tool, "name"), "namespace", namespace),
                         translation->refusal) &&
              translation_add_tool(translation, json_incref(name), tool,
                                   is_custom ? custom : field(tool, "parameters"));
    json_decref(custom);
    json_decref(name);
    return ok;
}

static bool add_namespace(struct translation *translation, const json_t *namespace, json_t *origins)
{
    const json_t *name = field(namespace, "name"), *tools = field(namespace, "tools");
    if (!json_is_string(name) || json_string_length(name) > MAX_FUNCTION_NAME_BYTES ||
        !json_is_array(tools))
        return REFUSE(translation->refusal, "tools",
                      "a namespace needs a short name and a list of tools");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!add_tool(translation, json_array_get(tools, i), name, origins)) return false;
    return true;
}

static json_t *reference_to(const json_t *tool)
{
    return json_pack("{s{so?}}", "function", "name",
                     function_name_of(tool, field(tool, "namespace")));
}

static bool set_allowed_tools(struct translation *translation, const json_t *choice)
{
    json_t *references = json_array();
    json_t *translated = json_pack("{ss s{sO? so}}", "type", "allowed_tools", "allowed_tools",
                                   "mode", field(choice, "mode"), "tools", references);
    bool ok = put_member(translation->chat, "tool_choice", translated, translation->refusal);
    const json_t *tools = field(choice, "tools");
    for (size_t i = 0; ok && i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        if (field(tool, "name"))
            ok = add_item(references, reference_to(tool), translation->refusal);
    }
    return ok;
}

static bool set_tool_choice(struct translation *translation, const json_t *choice)
{
    if (!json_is_object(choice)) return translation_set(translation, "tool_choice", choice);
    if (has_type(choice, "allowed_tools")) return set_allowed_tools(translation, choice);
    if (!has_type(choice, "function") && !has_type(choice, "custom"))
        return REFUSE(translation->refusal, "tool_choice",
                      "a tool of the type '%.32s' cannot be chosen", type_of(choice));
    return put_member(translation->chat, "tool_choice", reference_to(choice), translation->refusal);
}

bool translate_tools(struct translation *translation, const json_t *body, json_t *origins)
{
    const json_t *tools = field(body, "tools");
    if (tools && !json_is_array(tools))
        return REFUSE(translation->refusal, "tools", "tools must be a list");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        if (has_type(tool, "namespace") ? !add_namespace(translation, tool, origins)
                                        : !add_tool(translation, tool, NULL, origins))
            return false;
    }
    return set_tool_choice(translation, field(body, "tool_choice"));
}
