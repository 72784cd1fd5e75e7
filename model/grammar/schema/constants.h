/* The values that enum and const list. */
#pragma once

#include "model/grammar/schema/term.h"

/* If the term lists its values, appends those that all its lists have (as `const json_t *`), and
 * returns true. They may still break its other keywords. */
bool term_constants(struct reader *reader, uint32_t term, struct buffer *values);

/* Appends each value that the choice accepts, once. False if it does not list them all. */
bool choice_constants(struct reader *reader, uint32_t choice, struct buffer *values);

/* Whether the name can be that of a property, under a choice for propertyNames. */
bool choice_accepts_name(struct reader *reader, uint32_t choice, struct text name);

/* Adds a way from `start` to the end of its rule for each of the values that is valid under the
 * term. Returns whether there was one. */
bool add_constants(struct reader *reader, uint32_t term, const struct buffer *values,
                   uint32_t start);
