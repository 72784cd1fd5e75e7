/* The left-hand side of a product with integer weights: each row rounded to integers, with a scale
 * for each short span of depths. */
#pragma once

#include "kernels/cpu/simd/tile.h"

_Static_assert(MOST_TILE_ROWS % MXFP4_TILE_ROWS == 0, "operands_bytes() must hold whole tiles");
_Static_assert(MXFP4_TILE_ROWS <= TILE_ROWS, "arrays of sums serve every format");

/* A block of one row's inputs, in the order in which the micro-kernel takes them. Operands
 * are [tile, depth block, row in tile] of these. */
struct operand_block {
    union {
        int8_t bytes[BLOCK_SIZE];
        int16_t halves[BLOCK_SIZE];
        uint32_t steps[BLOCK_SIZE / 2];
    };
    /* In the first block of a span. A sum that starts at `start` is rid of WEIGHT_OFFSET. */
    float scale;
    uint32_t start;
};

_Static_assert(sizeof(struct operand_block) <= BLOCK_SIZE * sizeof(float), "see operands_bytes()");

/* Inputs have 8 bits only where that was asked for and is faster: without vpdpbusd, bytes take as
 * many multiplications as halves do. */
ALWAYS_INLINE bool inputs_are_bytes(enum weight_format format)
{
    return HAS_BYTE_DOT && format == WEIGHTS_INT8;
}

/* At 8 bits an outlier leaves its neighbours few levels, so it gets few neighbours. */
ALWAYS_INLINE uint32_t span_blocks(enum weight_format format)
{
    return format == WEIGHTS_MXFP4 || inputs_are_bytes(format) ? 1 : SPAN_BLOCKS;
}

ALWAYS_INLINE uint32_t integer_tile_rows(enum weight_format format)
{
    if (format == WEIGHTS_MXFP4) return MXFP4_TILE_ROWS;
    return TILE_ROWS;
}

/* The row's next blocks follow integer_tile_rows() apart. */
ALWAYS_INLINE struct operand_block *first_operand_block(enum weight_format format,
                                                        struct operands rows, size_t row)
{
    size_t tile_rows = integer_tile_rows(format);
    return (struct operand_block *)rows.data + row / tile_rows * tile_rows * rows.depth_blocks +
           row % tile_rows;
}

#define integer_store_row PER_BUILD(integer_store_row)
void integer_store_row(struct operands rows, uint32_t row, const float *values);
