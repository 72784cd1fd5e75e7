/* Which keywords are enforced and which refused, and what their values must look like. */
#pragma once

#include "model/grammar/schema/reader.h"

enum type_bits {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    TYPE_ANY = (1 << 7) - 1,
};

/* The types that a value of "type" names, or 0 if it is not valid. */
unsigned types_named(const json_t *names);
unsigned type_of_value(const json_t *value);

/* Whether the schema has "not" with a schema that allows anything: Zod's way to write `false`. */
bool keywords_forbid_all(const json_t *schema);
/* Checks the keywords of one schema object, and not those of the schemas in it. Returns whether it
 * has constraints of its own, apart from those that it takes from other schemas. */
bool keywords_check(struct reader *reader, const json_t *schema);
