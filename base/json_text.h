#pragma once

#include <jansson.h>

#include "base/text.h"

/* The text of a JSON string, which may hold NUL and is followed by one; "" for anything else. */
static inline struct text json_text(const json_t *value)
{
    if (!json_is_string(value)) return text_of("");
    return (struct text){json_string_value(value), json_string_length(value)};
}

/* A new JSON string, or NULL if memory ran out. `text` must be valid UTF-8. */
static inline json_t *json_of_text(struct text text)
{
    return json_stringn_nocheck(text.data, text.length);
}
