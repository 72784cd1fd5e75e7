#include "model/tokenizer/literal.h"

#include "base/utf8.h"
#include "model/tokenizer/component.h"

static bool read_character(struct literal *literal, const json_t *string)
{
    struct text text = json_text(string);
    if (utf8_count_characters(text) != 1) return false;
    memcpy(literal->data, text.data, text.length);
    literal->length = text.length;
    return true;
}

bool literal_read_character(struct literal *literal, const json_t *component, const char *key,
                            struct error *error)
{
    return read_character(literal, json_object_get(component, key)) ||
           FAIL(error, "%s is supported only with one character as its %s",
                component_type(component), key);
}

bool replacement_read(struct replacement *replacement, const json_t *component, struct error *error)
{
    const json_t *pattern = json_object_get(component, "pattern");
    if (!read_character(&replacement->from, json_object_get(pattern, "String")))
        return FAIL(error, "Replace is supported only with a String of one character");
    return literal_read_character(&replacement->to, component, "content", error);
}

void replacement_apply(const struct replacement *replacement, struct text text, struct buffer *out)
{
    const struct literal *from = &replacement->from;
    const char *at = text.data, *end = at + text.length, *found;
    while (from->length && (found = memmem(at, end - at, from->data, from->length))) {
        buffer_append(out, at, found - at);
        buffer_append_text(out, literal_text(&replacement->to));
        at = found + from->length;
    }
    buffer_append(out, at, end - at);
}
