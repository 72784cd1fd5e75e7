/* The thin vector layer that the kernels are written over. The build names one header as
 * VECTOR_LAYER, which gives:
 *
 *   LANES               floats in a vector
 *   TILE_ROWS           most rows in a tile of a product
 *   TILE_SUMS           vectors of sums that a tile can keep in registers
 *   MXFP4_TILE_ROWS     most rows in a tile with MXFP4 weights
 *   MXFP4_TILE_VECTORS  registers for its sums and its weights
 *   PREFERS_INT16       whether words_dot_halves outruns the products of bf16 weights
 *   floats_fma          a * b + c
 *   floats_max          a where a > b, else b
 *   mask_any            whether any lane is true
 *   floats_load_fp16
 *   words_load_bytes    a byte into each lane
 *   words_look_up_bytes each byte, which is below 16, from a table
 *   words_dot_halves    adds the products of each lane's two pairs of int16, modulo 2^32
 *   HAS_BYTE_DOT        and if it is 1, words_dot_bytes: the same for four pairs of bytes, of which
 *                       the first is unsigned
 *   HAS_BF16_DOT        and if it is 1, floats_dot_bf16, which adds the products of each lane's
 *                       two pairs of bf16, and floats_store_bf16
 *
 * Everything here treats all lanes alike, so a value's bits do not depend on where it falls. */
#pragma once

#include <string.h>

#include VECTOR_LAYER

/* Each build has its own copy of the functions that its files share. */
#define PASTE(name, build) name##_##build
#define WITH_BUILD(name, build) PASTE(name, build)
#define PER_BUILD(name) WITH_BUILD(name, BUILD_NAME)

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static inline floats floats_splat(float value)
{
    return value - (floats){0};
}

static inline floats floats_load(const float *from)
{
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline words words_load(const void *from)
{
    words value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void floats_store(float *to, floats value)
{
    memcpy(to, &value, sizeof value);
}

/* 0, 1, 2 and so on. */
static inline mask lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (mask)words_load(numbers);
}

static inline floats floats_abs(floats value)
{
    return (floats)((mask)value & INT32_MAX);
}

static inline float floats_sum(floats value)
{
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2)
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++)
            value[lane] += value[lane + half];
    return value[0];
}

static inline float floats_largest(floats value)
{
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2)
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++)
            value[lane] = value[lane] > value[lane + half] ? value[lane] : value[lane + half];
    return value[0];
}

/* exp(x) for x <= 0, within 3e-7 of its size. It keeps NaN, and gives 0 well before the subnormal
 * range, in which arithmetic is slow. */
static inline floats floats_exp(floats x)
{
    /* Adding this leaves round(x / ln 2), plus the exponent's bias, in the low bits. */
    const float rounder = 0x1.8p23f + 127;
    floats shifted = floats_fma(x, floats_splat(1.44269504f), floats_splat(rounder));
    floats whole = shifted - rounder;
    floats rest = floats_fma(whole, floats_splat(-0.693359375f), x);
    rest = floats_fma(whole, floats_splat(2.12194440e-4f), rest);

    floats series = floats_fma(rest, floats_splat(1.0f / 720), floats_splat(1.0f / 120));
    series = floats_fma(series, rest, floats_splat(1.0f / 24));
    series = floats_fma(series, rest, floats_splat(1.0f / 6));
    series = floats_fma(series, rest, floats_splat(0.5f));
    series = floats_fma(series, rest, floats_splat(1));
    series = floats_fma(series, rest, floats_splat(1));
    return (floats)((mask)(series * (floats)((words)shifted << 23)) & ~(x < -70));
}

static inline floats floats_sigmoid(floats x)
{
    floats decay = floats_exp(-floats_abs(x));
    return floats_select(x < 0, decay, floats_splat(1)) / (1 + decay);
}

static inline floats floats_tanh(floats x)
{
    /* Near 0 the sigmoid's form cancels, and a large softcap would magnify the error. */
    floats square = x * x, series = x * (1 + square * (square * (2.0f / 15) - 1.0f / 3));
    return floats_select(square < 1.0f / 64, series, 2 * floats_sigmoid(2 * x) - 1);
}
