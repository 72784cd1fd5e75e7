/* A token or an expert with its logit as one number, which is larger for a better rank: a higher
 * logit, and then a lower id. 0 is below them all. */
#pragma once

#include "kernels/cuda/block.cuh"

using rank_key = uint64_t;

DEVICE_INLINE rank_key key_of(float logit, uint32_t id)
{
    uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);
    return rank_key{bits >> 31 ? ~bits : bits | 1u << 31} << 32 | ~id;
}

DEVICE_INLINE uint32_t id_of(rank_key key)
{
    return ~(uint32_t)key;
}

DEVICE_INLINE float logit_of(rank_key key)
{
    uint32_t bits = key >> 32;
    return __uint_as_float(bits >> 31 ? bits ^ 1u << 31 : ~bits);
}
