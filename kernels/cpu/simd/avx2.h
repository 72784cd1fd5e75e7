/* The vector layer for AVX2 with FMA and F16C. vector.h says what each name means. */
#pragma once

#include <immintrin.h>

#define INSTRUCTION_SET "AVX2"
#define LANES 8
#define TILE_ROWS 6
#define TILE_SUMS 12
#define HAS_BF16_DOT 0

#include "kernels/cpu/simd/vector_types.h"

static inline floats floats_fma(floats a, floats b, floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

static inline floats floats_max(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

static inline bool mask_any(mask lanes)
{
    return _mm256_movemask_ps((__m256)lanes) != 0;
}

static inline floats floats_load_fp16(const uint16_t *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}
