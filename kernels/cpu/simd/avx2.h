/* The vector layer for AVX2 with FMA and F16C. vector.h says what each name means. */
#pragma once

#include <immintrin.h>

#define INSTRUCTION_SET "AVX2"
#define LANES 8
#define TILE_ROWS 6
#define TILE_SUMS 12
#define MXFP4_TILE_ROWS 4
#define MXFP4_TILE_VECTORS 10
#define HAS_BF16_DOT 0
#define HAS_BYTE_DOT 0
#define PREFERS_INT16 1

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

static inline words words_load_bytes(const uint8_t *from)
{
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

static inline words words_look_up_bytes(const uint8_t table[16], words indexes)
{
    __m256i both_halves = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (words)_mm256_shuffle_epi8(both_halves, (__m256i)indexes);
}

static inline words words_dot_halves(words a, words b, words sum)
{
    /* The compiler would regroup the additions and move the sums about, with no register free. */
    words products = (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
}
