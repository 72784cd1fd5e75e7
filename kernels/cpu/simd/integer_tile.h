/* The micro-kernel for int8 and MXFP4 weights. A row's inputs are rounded to integers, with a scale
 * for each short span of depths. The sum over a span is exact, and spans are added as floats in
 * rising order, at any number of rows. */
#pragma once

#include "kernels/cpu/simd/tile.h"

_Static_assert(MOST_TILE_ROWS % INTEGER_TILE_ROWS == 0, "operands_bytes() must hold whole tiles");

#define integer_store_row PER_BUILD(integer_store_row)
void integer_store_row(struct operands rows, uint32_t row, const float *values);

struct integer_tile {
    const struct linear *linear;
    uint32_t panel;
    struct operands rows;
    uint32_t first_row, row_count; /* from a multiple of INTEGER_TILE_ROWS, and at most as many */
    float *sums;                   /* [row_count, BLOCK_SIZE] */
    uint32_t pass, passes;         /* over the panel, which share the prefetching of the next */
};

#define integer_tile_multiply PER_BUILD(integer_tile_multiply)
void integer_tile_multiply(const struct integer_tile *tile);
