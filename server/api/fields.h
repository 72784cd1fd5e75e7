/* Reads a request's JSON. A field that is null is the same as one that is absent, and leaves the
 * caller's value as it was. A refusal names the field, so `name` must be a string literal. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "server/api/refusal.h"

/* The caller owns `*object`. Refuses a body whose tree would take too much memory. */
MUST_USE bool fields_parse(struct text body, json_t **object, struct refusal *refusal);

/* NULL if absent or null. */
const json_t *field(const json_t *object, const char *name);
/* `string` must be a JSON string. */
struct text json_text(const json_t *string);

MUST_USE bool field_bool(const json_t *object, const char *name, bool *value,
                         struct refusal *refusal);
MUST_USE bool field_integer(const json_t *object, const char *name, int64_t minimum,
                            int64_t maximum, int64_t *value, struct refusal *refusal);
MUST_USE bool field_count(const json_t *object, const char *name, uint32_t minimum,
                          uint32_t maximum, uint32_t *value, struct refusal *refusal);
MUST_USE bool field_float(const json_t *object, const char *name, double minimum, double maximum,
                          float *value, struct refusal *refusal);

/* Appends the ids in `list`, which is all or part of the field `name`, to `ids` as uint32_t. */
MUST_USE bool read_token_ids(const json_t *list, const char *name, uint32_t vocab_size,
                             struct buffer *ids, struct refusal *refusal);
