/* Products with MXFP4 weights. They give the same bits as bf16 weights of the same values. */
#pragma once

#include "kernels/cpu/simd/tile.h"

/* sums[row_count, BLOCK_SIZE] = a panel's outputs for the rows from `first_row`, which starts a
 * tile. */
#define mxfp4_multiply PER_BUILD(mxfp4_multiply)
void mxfp4_multiply(const struct linear *linear, uint32_t panel, struct operands rows,
                    uint32_t first_row, uint32_t row_count, float *sums);
