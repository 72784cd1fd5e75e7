/* The model was trained on the harmony library's spelling, so its oddities are kept. What it
 * would hide from the model, such as anyOf, const and $ref, is written in the same manner. */
#include "model/chat/harmony_tools.h"

#include "base/json_fields.h"
#include "base/json_print.h"
#include "model/chat/schema_references.h"

enum { SCHEMA_DEPTH_MAX = 64, PROPERTY_INDENT = 4, VARIANT_INDENT = 3 };

struct writer {
    struct buffer *out;
    size_t max_bytes;
    struct schema_references references;
    int depth;
    bool is_too_deep;
};

static void put(struct writer *writer, const char *string)
{
    buffer_append_text(writer->out, text_of(string));
}

static void put_between(struct writer *writer, const char *before, const json_t *string,
                        const char *after)
{
    put(writer, before);
    buffer_append_text(writer->out, json_text(string));
    put(writer, after);
}

/* Indents could make the text a hundred times as long as its schema. */
static void start_line(struct writer *writer, int indent, const char *start)
{
    if (writer->out->length > writer->max_bytes) return;
    buffer_printf(writer->out, "%*s%s", indent, "", start);
}

/* Writes nothing unless `comment` is a string. */
static void put_comment_line(struct writer *writer, int indent, const json_t *comment)
{
    if (!json_is_string(comment)) return;
    start_line(writer, indent, "// ");
    put_between(writer, "", comment, "\n");
}

static void put_description_lines(struct writer *writer, struct text description)
{
    for (const char *at = description.data, *end = at + description.length; at < end;) {
        const char *newline = memchr(at, '\n', end - at);
        size_t length = (newline ? newline : end) - at;
        if (newline && length > 0 && at[length - 1] == '\r') length--;
        put(writer, "// ");
        buffer_append(writer->out, at, length);
        put(writer, "\n");
        at = newline ? newline + 1 : end;
    }
}

static void put_json(struct writer *writer, const json_t *value)
{
    json_print(writer->out, value, JSON_COMPACT);
}

/* `is_of_property` says that the schema is a property, or one of a property's variants. */
static void put_default(struct writer *writer, const json_t *schema, bool is_of_property)
{
    const json_t *value = json_object_get(schema, "default");
    bool is_enum = json_array_size(json_object_get(schema, "enum")) > 0;
    put(writer, "default: ");
    if (json_is_string(value) && !is_enum)
        put_between(writer, "\"", value, "\"");
    else if (json_is_string(value) && is_of_property)
        put_between(writer, "", value, "");
    else
        put_json(writer, value);
}

/* Says whether the type is a union, as do the functions that it calls. */
static bool put_type(struct writer *writer, const json_t *schema, int indent);

static void put_nullable_type(struct writer *writer, const json_t *schema, int indent)
{
    size_t start = writer->out->length;
    put_type(writer, schema, indent);
    struct text all = buffer_text(writer->out), null = text_of("null");
    if (json_is_true(json_object_get(schema, "nullable")) &&
        !memmem(all.data + start, all.length - start, null.data, null.length))
        put(writer, " | null");
}

static void put_variant(struct writer *writer, const json_t *variant, const json_t *description,
                        int indent, bool is_of_property)
{
    put(writer, "\n");
    start_line(writer, indent, " | ");
    put_nullable_type(writer, variant, indent + VARIANT_INDENT);
    if (json_is_string(description)) put_between(writer, " // ", description, "");
    if (!json_object_get(variant, "default")) return;
    put(writer, json_is_string(description) ? " " : " // ");
    put_default(writer, variant, is_of_property);
}

static void put_key(struct writer *writer, const char *key, bool is_required, int indent)
{
    start_line(writer, indent, key);
    put(writer, is_required ? ":" : "?:");
}

static void put_union_property(struct writer *writer, const char *key, const json_t *property,
                               bool is_required, int indent)
{
    const json_t *variants = json_object_get(property, "oneOf");
    const json_t *description = json_object_get(property, "description");
    bool is_described = json_is_string(description);
    if (!json_equal(description, json_object_get(json_array_get(variants, 0), "description")))
        put_comment_line(writer, indent, description);
    if (json_object_get(property, "default")) {
        start_line(writer, indent, "// ");
        put_default(writer, property, true);
        put(writer, "\n");
    }
    put_key(writer, key, is_required, indent);
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        const json_t *own = json_object_get(variant, "description");
        bool is_left_out = is_described && (i == 0 || json_equal(own, description));
        put_variant(writer, variant, is_left_out ? NULL : own, indent, true);
    }
    put(writer, "\n");
    start_line(writer, indent, ",\n");
}

static void put_examples(struct writer *writer, const json_t *examples, int indent)
{
    if (json_array_size(examples) > 0) start_line(writer, indent, "// Examples:\n");
    for (size_t i = 0; i < json_array_size(examples); i++) {
        if (!json_is_string(json_array_get(examples, i))) continue;
        start_line(writer, indent, "// - ");
        put_between(writer, "\"", json_array_get(examples, i), "\"\n");
    }
}

static void put_property(struct writer *writer, const char *key, const json_t *property,
                         bool is_required, int indent)
{
    const json_t *title = json_object_get(property, "title");
    const json_t *variants = json_object_get(property, "oneOf");
    put_comment_line(writer, indent, title);
    if (json_is_string(title)) start_line(writer, indent, "//\n");
    if (!variants) put_comment_line(writer, indent, json_object_get(property, "description"));
    put_examples(writer, json_object_get(property, "examples"), indent);
    if (json_is_array(variants)) {
        put_union_property(writer, key, property, is_required, indent);
        return;
    }
    put_key(writer, key, is_required, indent);
    put(writer, " ");
    put_nullable_type(writer, property, indent + PROPERTY_INDENT);
    put(writer, ",");
    if (!variants && json_object_get(property, "default")) {
        put(writer, " // ");
        put_default(writer, property, true);
    }
    put(writer, "\n");
}

static void put_object(struct writer *writer, const json_t *schema, int indent)
{
    const json_t *names = json_object_get(schema, "required");
    json_t *required = json_object(), *properties = json_object_get(schema, "properties");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name && json_object_set(required, name, json_true()) != 0) writer->out->failed = true;
    }
    put_comment_line(writer, indent, json_object_get(schema, "description"));
    put(writer, "{\n");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at)) {
        const char *key = json_object_iter_key(at);
        put_property(writer, key, json_object_iter_value(at), json_object_get(required, key),
                     indent);
    }
    start_line(writer, indent, "}");
    json_decref(required);
}

/* Writes the strings of `list` as a union of values or of types, and returns their count. */
static size_t put_alternatives(struct writer *writer, const json_t *list, bool are_values)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_string(item)) continue;
        if (count++ > 0) put(writer, " | ");
        if (are_values)
            put_between(writer, "\"", item, "\"");
        else if (is_word(item, "integer"))
            put(writer, "number");
        else
            put_between(writer, "", item, "");
    }
    return count;
}

static bool put_literals(struct writer *writer, const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (i > 0) put(writer, " | ");
        put_json(writer, json_array_get(values, i));
    }
    return json_array_size(values) > 1;
}

static bool put_union(struct writer *writer, const json_t *variants, int indent)
{
    bool is_union = json_array_size(variants) > 1;
    for (size_t i = 0; i < json_array_size(variants); i++) {
        if (i > 0) put(writer, " | ");
        is_union |= put_type(writer, json_array_get(variants, i), indent);
    }
    return is_union;
}

/* The variants of an anyOf, or the only part of an allOf; or NULL. */
static const json_t *variants_of(const json_t *schema)
{
    const json_t *any = json_object_get(schema, "anyOf"), *all = json_object_get(schema, "allOf");
    if (json_array_size(any) > 0) return any;
    return json_array_size(all) == 1 ? all : NULL;
}

static bool is_given_elsewhere(const json_t *schema)
{
    return !json_object_get(schema, "properties") &&
           (json_object_get(schema, "$ref") || variants_of(schema));
}

static void enclose_from(struct buffer *out, size_t start)
{
    buffer_append_text(out, text_of("()"));
    if (out->failed) return;
    memmove(out->data + start + 1, out->data + start, out->length - start - 2);
    out->data[start] = '(';
}

/* The library puts no brackets around the unions that it knows. */
static void put_array(struct writer *writer, const json_t *items, int indent)
{
    size_t start = writer->out->length;
    bool is_known = !is_given_elsewhere(items) &&
                    (json_object_get(items, "type") || json_object_get(items, "oneOf"));
    if (items && put_type(writer, items, indent) && !is_known) enclose_from(writer->out, start);
    put(writer, items ? "[]" : "Array<any>");
}

/* For all that the library would write as `any`. */
static bool put_inferred_type(struct writer *writer, const json_t *schema, int indent)
{
    const json_t *values = json_object_get(schema, "enum");
    const json_t *target = schema_references_enter(&writer->references, schema);
    if (target) {
        bool is_union = put_type(writer, target, indent);
        schema_references_leave(&writer->references);
        return is_union;
    }
    if (json_array_size(values) > 0) return put_literals(writer, values);
    if (json_object_get(schema, "properties"))
        put_object(writer, schema, indent);
    else if (variants_of(schema))
        return put_union(writer, variants_of(schema), indent);
    else if (json_object_get(schema, "items"))
        put_array(writer, json_object_get(schema, "items"), indent);
    else
        put(writer, field_is(schema, "type", "null") ? "null" : "any");
    return false;
}

static bool put_named_type(struct writer *writer, const json_t *schema, int indent)
{
    if (field_is(schema, "type", "object") && !is_given_elsewhere(schema)) {
        put_object(writer, schema, indent);
    } else if (field_is(schema, "type", "string")) {
        size_t count = put_alternatives(writer, json_object_get(schema, "enum"), true);
        if (count == 0) put(writer, "string");
        return count > 1;
    } else if (field_is(schema, "type", "array")) {
        put_array(writer, json_object_get(schema, "items"), indent);
    } else if (field_is(schema, "type", "number") || field_is(schema, "type", "integer")) {
        put(writer, "number");
    } else if (field_is(schema, "type", "boolean")) {
        put(writer, "boolean");
    } else {
        return put_inferred_type(writer, schema, indent);
    }
    return false;
}

static bool put_shape(struct writer *writer, const json_t *schema, int indent)
{
    const json_t *variants = json_object_get(schema, "oneOf");
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        put_variant(writer, variant, json_object_get(variant, "description"), indent, false);
    }
    if (json_is_array(variants)) return true;
    if (json_object_get(schema, "const")) {
        put_json(writer, json_object_get(schema, "const"));
        return false;
    }
    size_t count = put_alternatives(writer, json_object_get(schema, "type"), false);
    return count > 0 ? count > 1 : put_named_type(writer, schema, indent);
}

static bool put_type(struct writer *writer, const json_t *schema, int indent)
{
    if (writer->is_too_deep || writer->out->length > writer->max_bytes) return false;
    if (writer->depth == SCHEMA_DEPTH_MAX) {
        writer->is_too_deep = writer->references.open_count == 0;
        put(writer, "any");
        return false;
    }
    writer->depth++;
    bool is_union = put_shape(writer, schema, indent);
    writer->depth--;
    return is_union;
}

bool harmony_write_tools(const json_t *tools, size_t max_bytes, struct buffer *out,
                         struct error *error)
{
    struct writer writer = {.out = out, .max_bytes = max_bytes};
    put(&writer, "# Tools\n\n## functions\n\nnamespace functions {\n\n");
    for (size_t i = 0; i < json_array_size(tools) && out->length <= max_bytes; i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        const json_t *parameters = json_object_get(function, "parameters");
        put_description_lines(&writer, field_text(function, "description"));
        put_between(&writer, "type ", json_object_get(function, "name"), " = (");
        if (json_is_object(parameters)) {
            put(&writer, "_: ");
            writer.references = schema_references_of(parameters);
            put_type(&writer, parameters, 0);
            out->failed |= writer.references.lacks_memory;
        }
        put(&writer, ") => any;\n\n");
        if (writer.is_too_deep)
            return FAIL(error, "tools[%zu]: the parameters are nested more than %d deep", i,
                        SCHEMA_DEPTH_MAX);
    }
    put(&writer, "} // namespace functions");
    return true;
}

void harmony_write_answer_format(const json_t *format, struct buffer *out)
{
    struct writer writer = {.out = out};
    struct text name = field_text(format, "name");
    const json_t *schema = json_object_get(format, "schema");
    put(&writer, "# Response Formats\n\n## ");
    buffer_append_text(out, name.length > 0 ? name : text_of("response"));
    put(&writer, "\n\n");
    put_description_lines(&writer, field_text(format, "description"));
    if (schema)
        put_json(&writer, schema);
    else
        put(&writer, "{\"type\":\"object\"}");
}
