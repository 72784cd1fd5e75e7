/* The vector layer in the compiler's own vectors, for any processor. vector.h says what each name
 * means. A test build sets the geometry of another layer before it includes this. */
#pragma once

#ifndef LANES
#define INSTRUCTION_SET "portable"
#define LANES 4
#define TILE_ROWS 4
#define TILE_SUMS 8
#define HAS_BF16_DOT 0
#endif

#include "kernels/cpu/simd/vector_types.h"
#include "kernels/dtype.h"

static inline floats floats_fma(floats a, floats b, floats c)
{
#ifdef __FP_FAST_FMAF
    for (int lane = 0; lane < LANES; lane++)
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
#else
    return a * b + c;
#endif
}

static inline floats floats_max(floats a, floats b)
{
    return floats_select(a > b, a, b);
}

static inline bool mask_any(mask lanes)
{
    int32_t any = 0;
    for (int lane = 0; lane < LANES; lane++)
        any |= lanes[lane];
    return any != 0;
}

static inline floats floats_load_fp16(const uint16_t *from)
{
    floats value = {0};
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = fp16_to_float(from[lane]);
    return value;
}

static inline words words_load_bytes(const uint8_t *from)
{
    words value = {0};
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = from[lane];
    return value;
}

static inline words words_subtract_halves(words a, words b)
{
    typedef uint16_t halves __attribute__((vector_size(LANES * 4)));
    return (words)((halves)a - (halves)b) & (words)((halves)a > (halves)b);
}

static inline void words_look_up_nibbles(words nibbles, const uint16_t *table, words found[4])
{
    for (int i = 0; i < 4; i++) {
        words indexes = nibbles >> 4 * i, values = {0};
        for (int lane = 0; lane < LANES; lane++)
            values[lane] = table[indexes[lane] & 15] | (uint32_t)table[indexes[lane] >> 16 & 15]
                                                           << 16;
        found[i] = values;
    }
}
