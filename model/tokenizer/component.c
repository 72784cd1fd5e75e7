#include "model/tokenizer/component.h"

bool component_read(const json_t *component, const char *list_key, component_reader *read,
                    void *target, struct error *error)
{
    if (!component || json_is_null(component)) return true;
    if (!component_is(component, "Sequence")) return read(target, component, error);
    const json_t *list = json_object_get(component, list_key);
    if (!json_is_array(list)) return FAIL(error, "a Sequence has no list of %s", list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!component_read(json_array_get(list, i), list_key, read, target, error)) return false;
    return true;
}

const char *component_type(const json_t *component)
{
    return field_text(component, "type").data;
}

bool component_is(const json_t *component, const char *type)
{
    return field_is(component, "type", type);
}

bool component_refuse(const json_t *component, struct error *error)
{
    return FAIL(error, "type \"%s\" is not supported", component_type(component));
}

bool component_option_is_set(const json_t *component, const char *key)
{
    const json_t *value = field(component, key);
    if (json_is_string(value)) return json_string_length(value) > 0;
    if (json_is_number(value)) return json_number_value(value) != 0;
    return value && !json_is_false(value);
}

bool component_forbid_option(const json_t *component, const char *key, struct error *error)
{
    return !component_option_is_set(component, key) || FAIL(error, "%s is not supported", key);
}
