/* Reads a request's JSON. A field that is null is the same as one that is absent, and leaves the
 * caller's value as it was. A refusal names the field, so `name` must be a string literal. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/json_fields.h"
#include "server/api/refusal.h"

/* The caller owns `*object`. Refuses a body whose tree would take too much memory. */
MUST_USE bool fields_parse(struct text body, json_t **object, struct refusal *refusal);

/* That of `words`, which end with NULL, which `value` is; or NULL. */
const char *one_of(const json_t *value, const char *const *words);
bool has_type(const json_t *object, const char *type);
/* For a message: empty if it has none. */
const char *type_of(const json_t *object);

/* Clients send false and empty values for features that they do not use. */
bool asks_for_something(const json_t *value);
/* Refuses the first of `names`, which end with NULL, that asks for something. */
MUST_USE bool refuse_fields(const json_t *object, const char *const *names,
                            struct refusal *refusal);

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

/* For building JSON. A container or a value that is NULL is refused as a lack of memory.
 * put_member() and add_item() take over `value`, whatever happens. */
MUST_USE bool put_member(json_t *object, const char *key, json_t *value, struct refusal *refusal);
MUST_USE bool share_member(json_t *object, const char *key, const json_t *value,
                           struct refusal *refusal);
MUST_USE bool add_item(json_t *list, json_t *value, struct refusal *refusal);
