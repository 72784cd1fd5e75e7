/* Counter-based random numbers: a value depends on its key and counter and on no earlier draw. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* The output function of SplitMix64. */
SHARED_INLINE uint64_t random_mix(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

SHARED_INLINE uint64_t random_bits(uint64_t key, uint64_t counter)
{
    return random_mix(random_mix(key) + (counter + 1) * 0x9e3779b97f4a7c15u);
}

/* In [0, 1). */
SHARED_INLINE double random_uniform(uint64_t key, uint64_t counter)
{
    return (double)(random_bits(key, counter) >> 11) * 0x1p-53;
}
