#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Appends any JSON value. Its reals get the fewest digits, from 15 on, with which they all read
 * back exactly, so 0.1 is not 0.10000000000000001. `layout` is 0 or jansson's JSON_COMPACT.
 * Running out of memory sets `out->failed`. */
void json_print(struct buffer *out, const json_t *value, size_t layout);
