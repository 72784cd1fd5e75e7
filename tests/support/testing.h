/* cmocka with the headers that it needs first, and a seeded stream of random numbers. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/random.h"

BEGIN_C
#include <cmocka.h>
END_C

/* False if either is NaN. Equal infinities are close. */
static inline bool is_close(double got, double want, double tolerance)
{
    return got == want || fabs(got - want) <= tolerance;
}

#define assert_close(got, want, tolerance)                                                         \
    do {                                                                                           \
        double got_ = (got), want_ = (want), tolerance_ = (tolerance);                             \
        if (!is_close(got_, want_, tolerance_))                                                    \
            fail_msg("%s is %.9g, not %.9g within %g", #got, got_, want_, tolerance_);             \
    } while (0)

struct dice {
    uint64_t seed, count;
};

/* From `low` to `high`, both included. */
static inline uint32_t dice_between(struct dice *dice, uint32_t low, uint32_t high)
{
    return low + (uint32_t)(random_bits(dice->seed, dice->count++) % ((uint64_t)high - low + 1));
}

static inline bool dice_one_in(struct dice *dice, uint32_t count)
{
    return dice_between(dice, 1, count) == 1;
}

/* Even over [-limit, limit). */
static inline float dice_float(struct dice *dice, float limit)
{
    return (float)(2 * random_uniform(dice->seed, dice->count++) - 1) * limit;
}
