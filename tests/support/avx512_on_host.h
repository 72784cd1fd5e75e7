/* A vector layer with the geometry and the dot products of the AVX-512 BF16 one, in portable code,
 * so that the paths which only that build takes are tested on every machine. */
#pragma once

#define INSTRUCTION_SET "AVX-512 BF16 on the host"
#define LANES 16
#define TILE_ROWS 12
#define TILE_SUMS 24
#define MXFP4_TILE_ROWS 12
#define MXFP4_TILE_VECTORS 26
#define HAS_BF16_DOT 1
#define HAS_BYTE_DOT 1
#define VECTORS_ARE_EMULATED

#include "kernels/cpu/simd/portable.h"

/* Not inlined: hundreds of copies would take minutes to compile. */
__attribute__((noinline, unused)) static floats floats_dot_bf16(words a, words b, floats sum)
{
    sum += (floats)(a & 0xffff0000) * (floats)(b & 0xffff0000);
    return sum + (floats)(a << 16) * (floats)(b << 16);
}

__attribute__((noinline, unused)) static words words_dot_bytes(words a, words b, words sum)
{
    for (int bit = 0; bit < 32; bit += 8)
        sum += (a >> bit & 0xff) * (words)((mask)(b << (24 - bit)) >> 24);
    return sum;
}

static inline void floats_store_bf16(uint16_t *to, floats value)
{
    for (int lane = 0; lane < LANES; lane++)
        to[lane] = bf16_from_float(value[lane]);
}
