#pragma once

#include <jansson.h>

#include "base/text.h"

/* Parses any JSON value, with NUL allowed in strings. An integer that is too large for 64 bits
 * becomes a real, as in JavaScript: transformers writes "no limit" as one, and so do schemas. The
 * caller owns the result. */
json_t *json_parse(struct text text, json_error_t *fault);

/* The same for the object or array that `text` starts with, whatever follows it. On success
 * `fault->position` is its length. */
json_t *json_parse_first(struct text text, json_error_t *fault);
