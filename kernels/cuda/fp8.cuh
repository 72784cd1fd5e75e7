/* The cache's 8-bit format, E4M3 with no scale: a sign, four bits of exponent and three of
 * fraction. Moved to the same places in a wider float, those bits are the value times 2^-120,
 * subnormals included. So neither direction needs an instruction that sm_80 lacks.
 *
 * A word holds four elements in the order 0, 2, 1, 3, so that a pair is two bytes apart. */
#pragma once

#include "kernels/cuda/ptx.cuh"

/* To the nearest, ties to even. What is too large becomes the largest, and NaN stays NaN. */
DEVICE_INLINE uint32_t fp8_from_float(float value)
{
    constexpr float LARGEST = 448;
    constexpr uint32_t NOT_A_NUMBER = 0x7f, DROPPED_BITS = 20, HALF = 1 << (DROPPED_BITS - 1);
    if (value != value) return NOT_A_NUMBER;
    uint32_t bits = __float_as_uint(fminf(fabsf(value), LARGEST) * 0x1p-120f);
    uint32_t magnitude = (bits + HALF - 1 + (bits >> DROPPED_BITS & 1)) >> DROPPED_BITS;
    return (__float_as_uint(value) >> 24 & 0x80) | magnitude;
}

DEVICE_INLINE uint32_t fp8_word_from_pairs(uint32_t first_pair, uint32_t second_pair)
{
    float2 first = unpack_pair<SLUICE_BF16>(first_pair);
    float2 second = unpack_pair<SLUICE_BF16>(second_pair);
    return fp8_from_float(first.x) | fp8_from_float(second.x) << 8 | fp8_from_float(first.y) << 16 |
           fp8_from_float(second.y) << 24;
}

/* Bytes 1 and 3 of a word, exactly, as a pair of bf16. */
DEVICE_INLINE uint32_t pair_from_fp8(uint32_t word)
{
    constexpr uint16_t TWO_TO_THE_120 = (127 + 120) << 7;
    uint32_t signs = word & 0x80008000, magnitudes = word >> 4 & 0x07f007f0;
    /* NaN is all ones, so it alone carries. Times 15, the carry fills the rest of the exponent. */
    uint32_t carries = (magnitudes + 0x00100010) & 0x08000800;
    return scale_bf16_pair(signs | (magnitudes + carries * 15), TWO_TO_THE_120);
}

/* Eight elements, as bf16. */
DEVICE_INLINE uint4 chunk_from_fp8(uint32_t first_word, uint32_t second_word)
{
    return {pair_from_fp8(first_word << 8), pair_from_fp8(first_word),
            pair_from_fp8(second_word << 8), pair_from_fp8(second_word)};
}
