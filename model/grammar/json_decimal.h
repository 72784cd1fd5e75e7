/* The JSON numbers with no exponent that lie in a range, as a rule of a grammar. */
#pragma once

#include "model/grammar/graph.h"

enum { FRACTION_DIGITS = 18 };

/* A fixed-point number is its value times this. */
#define FIXED_ONE ((__int128)1000000000000000000)

/* Fixed-point, with both ends included. It is empty if `low` is above `high`. */
struct fixed_range {
    __int128 low, high;
};

/* Steps are counted in sixteenths: validators divide in binary, so only such steps are exact. */
enum { STEP_UNIT = 16, LARGEST_STEP = 4096 * STEP_UNIT };

struct decimal_rule {
    struct fixed_range positive, negative; /* the magnitudes allowed without and with a sign */
    uint32_t step; /* numbers are multiples of step / STEP_UNIT, unless it is 0 */
    bool is_integer;
};

/* The node where the rule starts, or NO_ID if it allows no number or the work failed. */
uint32_t graph_add_decimal(struct grammar_builder *builder, const struct decimal_rule *rule);
