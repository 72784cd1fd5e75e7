/* What each warp-wide instruction computes from the operands of its 32 lanes. */
#pragma once

#include "tests/kernels/cuda/host/emulator.h"

namespace emulator
{

struct shuffle_operands {
    uint64_t offered, received;
    uint32_t from_lane;
};

struct mma_operands {
    uint32_t a[4], b[2];
    float sums[4];
};

struct load_operands {
    const void *row;
    uint32_t *pairs;
};

warp_operation only_meet;
warp_operation exchange;                           /* of shuffle_operands */
warp_operation collect_votes;                      /* of a uint32_t, in place */
warp_operation multiply_bf16, multiply_fp16;       /* of mma_operands */
warp_operation load_four, load_four_and_transpose; /* of load_operands */

} // namespace emulator
