/* Vectors of LANES lanes. C's operators work on them lane by lane. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef float floats __attribute__((vector_size(LANES * 4)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));
typedef int32_t mask __attribute__((vector_size(LANES * 4))); /* all ones where true */

static inline floats floats_select(mask where, floats chosen, floats otherwise)
{
    return (floats)((where & (mask)chosen) | (~where & (mask)otherwise));
}
