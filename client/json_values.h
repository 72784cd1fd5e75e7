/* Conversions between jansson's values and ours. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "base/json_fields.h"
#include "base/utf8.h"

/* NaN unless `object` has a number under `key`. */
static inline double number_in(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static inline json_t *number_or_null(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

/* What is not UTF-8 becomes U+FFFD. NULL if memory ran out. */
static inline json_t *string_of(struct text bytes)
{
    struct buffer valid = {0};
    utf8_append_repaired(&valid, bytes);
    json_t *string = valid.failed ? NULL : json_of_text(buffer_text(&valid));
    buffer_free(&valid);
    return string;
}

struct member {
    const char *key;
    json_t *value; /* a new reference, or NULL if memory ran out */
};

/* Takes the references, even if it fails. */
static inline bool add_members(json_t *object, const struct member *members, size_t count)
{
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        ok &= json_object_set_new(object, members[i].key, members[i].value) == 0;
    return ok;
}
