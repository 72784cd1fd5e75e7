/* The vector layer in the compiler's own vectors, for any processor. vector.h says what each name
 * means. A test build sets the geometry of another layer before it includes this. */
#pragma once

#ifndef LANES
#define INSTRUCTION_SET "portable"
#define LANES 4
#define TILE_ROWS 4
#define TILE_SUMS 8
#define MXFP4_TILE_ROWS 4
#define MXFP4_TILE_VECTORS 10
#define HAS_BF16_DOT 0
#define HAS_BYTE_DOT 0
#endif
#define PREFERS_INT16 0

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

static inline words words_look_up_bytes(const uint8_t table[16], words indexes)
{
    typedef uint8_t bytes __attribute__((vector_size(sizeof(words))));
    bytes found = (bytes)indexes;
    for (size_t i = 0; i < sizeof found; i++)
        found[i] = table[found[i]];
    return (words)found;
}

static inline words words_dot_halves(words a, words b, words sum)
{
    mask low = ((mask)(a << 16) >> 16) * ((mask)(b << 16) >> 16);
    return sum + (words)low + (words)(((mask)a >> 16) * ((mask)b >> 16));
}
