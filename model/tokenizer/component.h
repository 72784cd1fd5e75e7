/* Reading the components of a tokenizer.json: objects that say what they are in "type". */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/json_fields.h"

typedef bool component_reader(void *target, const json_t *component, struct error *error);

/* Calls `read` for a component or, if it is a Sequence, for each one in its array `list_key`.
 * A null or absent component makes no call. */
MUST_USE bool component_read(const json_t *component, const char *list_key, component_reader *read,
                             void *target, struct error *error);

const char *component_type(const json_t *component);
bool component_is(const json_t *component, const char *type);

/* Says that the component's type is not supported, and returns false. */
bool component_refuse(const json_t *component, struct error *error);

/* Whether an option holds something other than null, false, 0 or "". */
bool component_option_is_set(const json_t *component, const char *key);

/* Fails, naming the option, if it is set. */
MUST_USE bool component_forbid_option(const json_t *component, const char *key,
                                      struct error *error);
