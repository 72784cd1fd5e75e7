#include "model/grammar/schema/keywords.h"

#include <math.h>

enum { MOST_TYPE_NAMES = 16 };

static unsigned type_named(const json_t *name)
{
    static const struct {
        const char *name;
        unsigned types;
    } types[] = {
        {"null", TYPE_NULL},       {"boolean", TYPE_BOOLEAN},
        {"integer", TYPE_INTEGER}, {"number", TYPE_INTEGER | TYPE_FRACTION},
        {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
        {"object", TYPE_OBJECT},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (is_word(name, types[i].name)) return types[i].types;
    return 0;
}

unsigned types_named(const json_t *names)
{
    unsigned types = type_named(names);
    for (size_t i = 0; i < json_array_size(names); i++) {
        unsigned more = type_named(json_array_get(names, i));
        if (!more || i == MOST_TYPE_NAMES) return 0;
        types |= more;
    }
    return types;
}

unsigned type_of_value(const json_t *value)
{
    if (json_is_number(value))
        return floor(json_number_value(value)) == json_number_value(value) ? TYPE_INTEGER
                                                                           : TYPE_FRACTION;
    if (json_is_string(value)) return TYPE_STRING;
    if (json_is_array(value)) return TYPE_ARRAY;
    if (json_is_object(value)) return TYPE_OBJECT;
    return json_is_null(value) ? TYPE_NULL : TYPE_BOOLEAN;
}

static bool is_anything(const json_t *value)
{
    return value != NULL;
}

static bool is_types(const json_t *value)
{
    return types_named(value) != 0;
}

static bool is_string(const json_t *value)
{
    return json_is_string(value);
}

static bool is_number(const json_t *value)
{
    return json_is_number(value);
}

static bool is_positive(const json_t *value)
{
    return json_number_value(value) > 0;
}

static bool is_bound(const json_t *value)
{
    return json_is_number(value) || json_is_boolean(value); /* a flag in draft 4 */
}

static bool is_count(const json_t *value)
{
    return type_of_value(value) == TYPE_INTEGER && json_number_value(value) >= 0;
}

static bool is_schema(const json_t *value)
{
    return json_is_object(value) || json_is_boolean(value);
}

static bool is_array_of(const json_t *value, bool (*is_element)(const json_t *))
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_element(json_array_get(value, i))) return false;
    return json_is_array(value);
}

static bool is_strings(const json_t *value)
{
    return is_array_of(value, is_string);
}

static bool is_schemas(const json_t *value)
{
    return is_array_of(value, is_schema);
}

static bool is_items(const json_t *value)
{
    return is_schema(value) || is_schemas(value);
}

static bool is_schema_map(const json_t *value)
{
    FOR_EACH_MEMBER (value, cursor)
        if (!is_schema(json_object_iter_value(cursor))) return false;
    return json_is_object(value);
}

static bool is_boolean(const json_t *value)
{
    return json_is_boolean(value);
}

/* A larger real may be an integer that was rounded when it was read. */
static bool is_exact(const json_t *value)
{
    FOR_EACH_MEMBER (value, cursor)
        if (!is_exact(json_object_iter_value(cursor))) return false;
    if (json_is_array(value)) return is_array_of(value, is_exact);
    return fabs(json_real_value(value)) < 0x1p63;
}

static bool is_exact_array(const json_t *value)
{
    return is_array_of(value, is_exact);
}

static bool is_open_schema(const json_t *value)
{
    return json_is_true(value) || (json_is_object(value) && !json_object_size(value));
}

enum role {
    CONSTRAINT,
    COMBINATION,
    REFUSED, /* unless its value passes the test, and so is simple to obey */
};

static const struct keyword {
    const char *name;
    enum role role;
    bool (*test)(const json_t *value);
    const char *wanted;
} keywords[] = {
    {"type", CONSTRAINT, is_types, "the name of a JSON type, or a list of them"},
    {"enum", CONSTRAINT, is_exact_array, "an array, with numbers that fit 64 bits"},
    {"const", CONSTRAINT, is_exact, "a value whose numbers fit 64 bits"},
    {"properties", CONSTRAINT, is_schema_map, "an object of schemas"},
    {"required", CONSTRAINT, is_strings, "an array of strings"},
    {"additionalProperties", CONSTRAINT, is_schema, "a schema"},
    {"patternProperties", CONSTRAINT, is_schema_map, "an object of schemas"},
    {"propertyNames", CONSTRAINT, is_schema, "a schema"},
    {"minProperties", CONSTRAINT, is_count, "a count"},
    {"maxProperties", CONSTRAINT, is_count, "a count"},
    {"discriminator", CONSTRAINT, is_anything, "a value"},
    {"items", CONSTRAINT, is_items, "a schema"},
    {"prefixItems", CONSTRAINT, is_schemas, "an array of schemas"},
    {"additionalItems", CONSTRAINT, is_schema, "a schema"},
    {"minItems", CONSTRAINT, is_count, "a count"},
    {"maxItems", CONSTRAINT, is_count, "a count"},
    {"uniqueItems", CONSTRAINT, is_boolean, "true or false"},
    {"minLength", CONSTRAINT, is_count, "a count"},
    {"maxLength", CONSTRAINT, is_count, "a count"},
    {"pattern", CONSTRAINT, is_string, "a string"},
    {"format", CONSTRAINT, is_string, "a string"},
    {"minimum", CONSTRAINT, is_number, "a number"},
    {"maximum", CONSTRAINT, is_number, "a number"},
    {"exclusiveMinimum", CONSTRAINT, is_bound, "a number"},
    {"exclusiveMaximum", CONSTRAINT, is_bound, "a number"},
    {"multipleOf", CONSTRAINT, is_positive, "a number above 0"},
    {"$ref", COMBINATION, is_string, "a string"},
    {"allOf", COMBINATION, is_schemas, "an array of schemas"},
    {"anyOf", COMBINATION, is_schemas, "an array of schemas"},
    {"oneOf", COMBINATION, is_schemas, "an array of schemas"},
    {"not", REFUSED, is_open_schema, NULL},
    {"unevaluatedItems", REFUSED, is_open_schema, NULL},
    {"unevaluatedProperties", REFUSED, is_open_schema, NULL},
    {"if", REFUSED, NULL, NULL},
    {"contains", REFUSED, NULL, NULL},
    {"dependencies", REFUSED, NULL, NULL},
    {"dependentRequired", REFUSED, NULL, NULL},
    {"dependentSchemas", REFUSED, NULL, NULL},
    {"$dynamicRef", REFUSED, NULL, NULL},
    {"$recursiveRef", REFUSED, NULL, NULL},
};

static const struct keyword *find_keyword(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (keywords[i].name[0] == name[0] && strcmp(keywords[i].name, name) == 0)
            return &keywords[i];
    return NULL;
}

bool keywords_forbid_all(const json_t *schema)
{
    return is_open_schema(json_object_get(schema, "not"));
}

bool keywords_check(struct reader *reader, const json_t *schema)
{
    bool has_constraints = false;
    FOR_EACH_MEMBER (schema, cursor) {
        const json_t *value = json_object_iter_value(cursor);
        const struct keyword *keyword = find_keyword(json_object_iter_key(cursor));
        if (!work_spend(reader->work, COUNT_OF(keywords) / 2)) break;
        if (!keyword) continue;
        has_constraints |= keyword->role == CONSTRAINT;
        if (keyword->test && keyword->test(value)) continue;
        if (keyword->role == REFUSED)
            reader_fail(reader, schema, "%s is not supported", keyword->name);
        else
            reader_fail(reader, schema, "%s must be %s", keyword->name, keyword->wanted);
    }
    const char *base = json_string_value(json_object_get(schema, "$id"));
    if (base && base[0] != '#' && schema != reader->root) reader->inner_base = schema;
    if (json_object_get(schema, "prefixItems") && json_is_array(json_object_get(schema, "items")))
        reader_fail(reader, schema, "items must be a schema beside prefixItems");
    return has_constraints;
}
