/* The JSON numbers that lie in a range, as a rule of a grammar. */
#pragma once

#include "model/grammar/json_decimal.h"

#define LARGEST_WITH_STEP 1e14L /* so that a double still holds its sixteenths */

struct number_rule {
    long double least, most; /* included, and maybe infinite; wide enough for any int64_t */
    uint32_t step;           /* numbers are multiples of step / STEP_UNIT, unless it is 0 */
    bool is_integer;
};

/* The node where the rule starts, or NO_ID if it allows no number or the work failed. */
uint32_t graph_add_number(struct grammar_builder *builder, const struct number_rule *rule);
