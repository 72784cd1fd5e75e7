/* Looks into JSON whose shape is not known. Any argument that is JSON may be NULL, or of another
 * type than expected. Results are borrowed. */
#pragma once

#include "base/json_text.h"

/* NULL if it is absent or null. */
static inline json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* Empty unless it is a string. */
static inline struct text field_text(const json_t *object, const char *key)
{
    return json_text(json_object_get(object, key));
}

/* Whether `value` is the string `word`. */
static inline bool is_word(const json_t *value, const char *word)
{
    return json_is_string(value) && text_equal(json_text(value), text_of(word));
}

static inline bool field_is(const json_t *object, const char *key, const char *word)
{
    return is_word(json_object_get(object, key), word);
}

/* NULL if there is none. */
static inline json_t *last_item(const json_t *list)
{
    return json_array_get(list, json_array_size(list) - 1);
}
