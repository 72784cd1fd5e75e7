/* Floats to integers with one scale, for weights and for the inputs that meet them. */
#pragma once

#include "kernels/cpu/block.h"

/* Multiplies each block of `values` by a Hadamard matrix, which spreads an outlier evenly over its
 * block, so that a scale wastes fewer levels on it. Mixing twice multiplies by BLOCK_SIZE, and so
 * does mixing both sides of a dot product. `mixed` may be `values`. */
static inline void mix_blocks(const float *values, size_t count, float *mixed)
{
    typedef float four __attribute__((vector_size(4 * sizeof(float))));
    enum { PARTS = BLOCK_SIZE * sizeof(float) / sizeof(four) };
    for (size_t first = 0; first < count; first += BLOCK_SIZE) {
        four parts[PARTS];
#pragma GCC unroll 8
        for (size_t i = 0; i < PARTS; i++) {
            four part;
            memcpy(&part, values + first + 4 * i, sizeof part);
            part = __builtin_shufflevector(part, part, 1, 0, 3, 2) + part * (four){1, -1, 1, -1};
            parts[i] =
                __builtin_shufflevector(part, part, 2, 3, 0, 1) + part * (four){1, 1, -1, -1};
        }
#pragma GCC unroll 3
        for (size_t apart = 1; apart < PARTS; apart *= 2) {
#pragma GCC unroll 8
            for (size_t i = 0; i < PARTS; i++) {
                if (i & apart) continue;
                four difference = parts[i] - parts[i + apart];
                parts[i] += parts[i + apart];
                parts[i + apart] = difference;
            }
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < PARTS; i++)
            memcpy(mixed + first + 4 * i, &parts[i], sizeof(four));
    }
}

/* Adding this leaves the nearest whole number in a float's low bits. */
#define ROUNDER 0x1.8p23f

/* The scale that takes the largest of `values` to `limit`. It is not finite if a value is not. */
static inline float scale_for(const float *values, size_t count, int32_t limit)
{
    /* Magnitudes sort as their bits do, with NaN last. The floor keeps the reciprocal finite. */
    int32_t largest = (int32_t)float_bits(0x1p-100f);
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, (int32_t)(float_bits(values[i]) & INT32_MAX));
    return float_from_bits((uint32_t)largest) / (float)limit;
}

/* Rounds values / scale to `levels`. */
static inline void quantize(const float *values, size_t count, float scale, int32_t *levels)
{
    float reciprocal = 1 / scale;
    for (size_t i = 0; i < count; i++)
        levels[i] = (int16_t)float_bits(values[i] * reciprocal + ROUNDER);
}
