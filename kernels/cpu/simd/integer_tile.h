/* The micro-kernel for int16, int8 and MXFP4 weights. The sum over a span is exact, and spans are
 * added as floats in rising order, at any number of rows. */
#pragma once

#include "kernels/cpu/simd/integer_inputs.h"

struct integer_tile {
    const struct linear *linear;
    uint32_t panel;
    struct operands rows;
    uint32_t first_row, row_count; /* from a multiple of integer_tile_rows(), and at most as many */
    float *sums;                   /* [row_count, BLOCK_SIZE] */
    struct pass pass;              /* over the panel, to share the prefetching of the next */
};

#define integer_tile_multiply PER_BUILD(integer_tile_multiply)
void integer_tile_multiply(const struct integer_tile *tile);
