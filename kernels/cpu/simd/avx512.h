/* The vector layer for AVX-512, built with and without BF16. vector.h says what each name means. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define TILE_ROWS 12
#define TILE_SUMS 24
#ifdef __AVX512BF16__
#define INSTRUCTION_SET "AVX-512 BF16"
#define HAS_BF16_DOT 1
#else
#define INSTRUCTION_SET "AVX-512"
#define HAS_BF16_DOT 0
#endif

#include "kernels/cpu/simd/vector_types.h"

static inline floats floats_fma(floats a, floats b, floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

static inline floats floats_max(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

static inline bool mask_any(mask lanes)
{
    return _mm512_movepi32_mask((__m512i)lanes) != 0;
}

static inline floats floats_load_fp16(const uint16_t *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

static inline words words_load_bytes(const uint8_t *from)
{
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
}

static inline words words_subtract_halves(words a, words b)
{
    return (words)_mm512_subs_epu16((__m512i)a, (__m512i)b);
}

static inline void words_look_up_nibbles(words nibbles, const uint16_t *table, words found[4])
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        found[i] =
            (words)_mm512_permutexvar_epi16((__m512i)(nibbles >> 4 * i), _mm512_loadu_si512(table));
}

#if HAS_BF16_DOT
static inline floats floats_dot_bf16(words a, words b, floats sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

static inline void floats_store_bf16(uint16_t *to, floats value)
{
    _mm256_storeu_si256((__m256i *)to, (__m256i)_mm512_cvtneps_pbh(value));
}
#endif
