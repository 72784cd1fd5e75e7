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

static inline words words_load_bytes(const uint8_t *from)
{
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

static inline words words_subtract_halves(words a, words b)
{
    return (words)_mm256_subs_epu16((__m256i)a, (__m256i)b);
}

/* There is only a lookup of bytes, so the low and the high bytes are looked up apart. With a
 * constant table, the compiler works out both byte tables. */
static inline void words_look_up_nibbles(words nibbles, const uint16_t *table, words found[4])
{
    typedef uint8_t bytes __attribute__((vector_size(32)));
    bytes low_table = {0}, high_table = {0}, even_then_odd = {0};
#pragma GCC unroll 32
    for (int i = 0; i < 32; i++) {
        low_table[i] = (uint8_t)table[i];
        high_table[i] = (uint8_t)(table[i] >> 8);
        even_then_odd[i] = (uint8_t)(i % 8 * 2 + i / 8 % 2);
    }
    words sorted = (words)_mm256_shuffle_epi8((__m256i)nibbles, (__m256i)even_then_odd);
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) {
        __m256i indexes = (__m256i)(sorted >> 4 * i & 0x0f0f0f0f);
        __m256i low = _mm256_shuffle_epi8((__m256i)low_table, indexes);
        __m256i high = _mm256_shuffle_epi8((__m256i)high_table, indexes);
        found[i] = (words)_mm256_unpacklo_epi8(low, high);
        found[i + 2] = (words)_mm256_unpackhi_epi8(low, high);
    }
}
