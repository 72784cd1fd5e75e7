/* The vector layer for AVX-512, built plain, with VNNI, and with BF16 too. vector.h says what each
 * name means. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define TILE_ROWS 12
#define TILE_SUMS 24
#define MXFP4_TILE_ROWS 12
#define MXFP4_TILE_VECTORS 26
#if defined(__AVX512BF16__)
#define INSTRUCTION_SET "AVX-512 BF16"
#define HAS_BF16_DOT 1
#define HAS_BYTE_DOT 1
#elif defined(__AVX512VNNI__)
#define INSTRUCTION_SET "AVX-512 VNNI"
#define HAS_BF16_DOT 0
#define HAS_BYTE_DOT 1
#else
#define INSTRUCTION_SET "AVX-512"
#define HAS_BF16_DOT 0
#define HAS_BYTE_DOT 0
#endif
#define PREFERS_INT16 (HAS_BYTE_DOT && !HAS_BF16_DOT) /* vpdpwssd does the work of two FMAs */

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

static inline words words_look_up_bytes(const uint8_t table[16], words indexes)
{
    __m512i each_quarter = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (words)_mm512_shuffle_epi8(each_quarter, (__m512i)indexes);
}

static inline words words_dot_halves(words a, words b, words sum)
{
#if HAS_BYTE_DOT
    sum = (words)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#else
    sum += (words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
    /* The compiler would reorder the additions, for which there are too few registers. */
    __asm__ volatile("" : "+v"(sum));
    return sum;
}

#if HAS_BYTE_DOT
static inline words words_dot_bytes(words a, words b, words sum)
{
    return (words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#endif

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
