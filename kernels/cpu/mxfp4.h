/* MXFP4 weights as they are packed for the CPU, and how they become bf16, exactly.
 *
 * A table gives each code's bf16 at the largest scale. A saturating subtraction then lowers the
 * exponent to the block's own scale, and leaves zero at zero. */
#pragma once

#include "kernels/cpu/block.h"

/* Beyond these scales some code is subnormal or infinite in bf16. */
enum { MXFP4_LEAST_SCALE = 2, MXFP4_MOST_SCALE = 252 };

/* A strip's four pairs of depths share their lanes: lane block_index(depth % 2, column) holds the
 * code of pair p in bits 4p to 4p + 3. */
struct mxfp4_block {
    alignas(64) uint16_t codes[STRIPS][2 * BLOCK_SIZE];
};

/* MXFP4_MOST_SCALE less the scale, for each column of a block. */
struct mxfp4_drops {
    uint8_t columns[BLOCK_SIZE];
};

/* Twice over, for a lookup that takes five bits of its index. Negative zero is given as zero. */
static const uint16_t mxfp4_table[32] = {
    0,      0x7d80, 0x7e00, 0x7e40, 0x7e80, 0x7ec0, 0x7f00, 0x7f40, 0,      0xfd80, 0xfe00,
    0xfe40, 0xfe80, 0xfec0, 0xff00, 0xff40, 0,      0x7d80, 0x7e00, 0x7e40, 0x7e80, 0x7ec0,
    0x7f00, 0x7f40, 0,      0xfd80, 0xfe00, 0xfe40, 0xfe80, 0xfec0, 0xff00, 0xff40,
};
