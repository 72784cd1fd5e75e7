/* JSON pointers in the fragment of a URI, as a schema's $ref has them. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Whether `reference` is "#" or starts with "#/". */
bool json_pointer_is_local(const char *reference);

/* What a local `reference` points to, or NULL. Running out of memory sets `scratch->failed`. */
const json_t *json_pointer_follow(const json_t *root, const char *reference,
                                  struct buffer *scratch);
