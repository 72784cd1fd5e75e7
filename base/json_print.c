#include "base/json_print.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

static bool reals_read_back(const json_t *value, int digits)
{
    json_t *object = (json_t *)value; /* jansson's iterators only read it */
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!reals_read_back(json_object_iter_value(at), digits)) return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!reals_read_back(json_array_get(value, i), digits)) return false;
    if (!json_is_real(value)) return true;
    char text[DBL_DECIMAL_DIG + sizeof "-.e-308"];
    snprintf(text, sizeof text, "%.*g", digits, json_real_value(value));
    return strtod(text, NULL) == json_real_value(value);
}

static int append_dumped(const char *data, size_t length, void *out)
{
    buffer_append(out, data, length);
    return 0;
}

void json_print(struct buffer *out, const json_t *value, size_t layout)
{
    int digits = DBL_DIG;
    while (digits < DBL_DECIMAL_DIG && !reals_read_back(value, digits))
        digits++;
    size_t flags = layout | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
    if (json_dump_callback(value, append_dumped, out, flags) != 0) out->failed = true;
}
