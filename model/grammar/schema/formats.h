/* The string formats that are enforced. Each pattern is a part of what its standard allows: the
 * part that common validators all accept. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

struct format {
    const char *name, *pattern;
    uint32_t longest;          /* in characters, or UINT32_MAX */
    const char *implied_start; /* NULL, or a start of other patterns that would only add states */
};

/* NULL if it is not one of them. */
const struct format *format_find(struct text name);
/* Whether it is one of the names that Zod puts beside a pattern, which is all that they mean. */
bool format_is_label(struct text name);
/* Whether a pattern beside it may ask for what it forbids: Zod's times can have no zone. */
bool format_yields_to_pattern(const struct format *format);

/* OpenAPI's formats for numbers, such as int32. */
struct integer_format {
    const char *name;
    long double least, most;
};

/* NULL if it is not one of them. */
const struct integer_format *integer_format_find(struct text name);
