/* What is in a chunk of an expert's weights: the first operand of mma_16x8x16() for each of its
 * steps of 16 inputs, in 16-byte vectors that a lane reads whole.
 *
 * Rows g and g + 8 of an operand are outputs 2g and 2g + 1 of the strip, so that a lane ends up
 * with the sums of two neighbours. */
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/expert_pack.h"

constexpr uint32_t STEP_INPUTS = 16;
/* Weights are handed out this many inputs at a time, which share an MXFP4 scale. */
constexpr uint32_t GROUP_STEPS = MXFP4_GROUP / STEP_INPUTS;
using group_operands = uint32_t[GROUP_STEPS][4];

/* A vector for each step and lane. */
struct bf16_chunk {
    static constexpr uint32_t GROUPS = 1, INPUTS = GROUPS * MXFP4_GROUP;
    uint4 operands[GROUP_STEPS][WARP_LANES];

    __device__ void unpack(uint32_t lane, uint32_t, group_operands &to) const
    {
#pragma unroll
        for (uint32_t step = 0; step < GROUP_STEPS; step++) {
            const uint4 pairs = operands[step][lane];
            to[step][0] = pairs.x, to[step][1] = pairs.y;
            to[step][2] = pairs.z, to[step][3] = pairs.w;
        }
    }
};

/* A word for each step and lane, which holds the operand's four pairs of codes.
 *
 * A code's three bits of magnitude, put at bits 6 to 8 of a bf16, are its value times 2^-126, with
 * 0.5 as a subnormal. Each half of a word holds four codes, placed so that few shifts get them
 * there. One exact multiplication then applies the scale. bf16 has no room for 2^126 times a scale,
 * so scales count down from the largest of their output, which is left to `experts.factors`. */
struct mxfp4_chunk {
    static constexpr uint32_t GROUPS = 2, INPUTS = GROUPS * MXFP4_GROUP;
    static constexpr uint32_t BF16_MAGNITUDE_BIT = 6, BF16_EXPONENT_BIT = 7, BF16_SIGN_BIT = 15;
    static constexpr uint32_t BOTH_HALVES = 0x10001;
    static constexpr int TOP_EXPONENT = 254; /* of the multiplier for the largest scale: 2^127 */

    uint4 codes[WARP_LANES];
    uint32_t exponents[STRIP_OUTPUTS / 2]; /* bytes: [group, output of the two] */

    SHARED_INLINE uint32_t magnitude_bit(uint32_t pair)
    {
        return pair == 3 ? 9 : 6 - 3 * pair;
    }

    SHARED_INLINE uint32_t sign_bit(uint32_t pair)
    {
        return pair == 0 ? 15 : 11 + pair;
    }

    /* The bits of a word for a checkpoint's byte of two codes. */
    DEVICE_INLINE uint32_t pack_codes(uint32_t byte, uint32_t pair)
    {
        uint32_t halves = (byte & 0xf) | (byte >> 4) << 16;
        return (halves & 7 * BOTH_HALVES) << magnitude_bit(pair) | (halves >> 3 & BOTH_HALVES)
                                                                       << sign_bit(pair);
    }

    DEVICE_INLINE uint32_t unpack_codes(uint32_t word, uint32_t pair)
    {
        uint32_t from = magnitude_bit(pair), to = BF16_MAGNITUDE_BIT;
        uint32_t magnitudes = from > to ? word >> (from - to) : word << (to - from);
        uint32_t signs = word << (BF16_SIGN_BIT - sign_bit(pair));
        constexpr uint32_t MAGNITUDES = 7 * BOTH_HALVES << BF16_MAGNITUDE_BIT;
        constexpr uint32_t SIGNS = BOTH_HALVES << BF16_SIGN_BIT;
        if (magnitudes_and_signs_move_alike(pair)) return signs & (MAGNITUDES | SIGNS);
        return (magnitudes & MAGNITUDES) | (signs & SIGNS);
    }

    SHARED_INLINE bool magnitudes_and_signs_move_alike(uint32_t pair)
    {
        return sign_bit(pair) - magnitude_bit(pair) == BF16_SIGN_BIT - BF16_MAGNITUDE_BIT;
    }

    /* The unpacked weights are code * 2^(scale - largest + 1). */
    DEVICE_INLINE float factor(uint32_t largest_scale)
    {
        return ldexpf(1, (int)largest_scale - 128);
    }

    DEVICE_INLINE uint32_t exponent(uint32_t scale, uint32_t largest_scale)
    {
        return max(TOP_EXPONENT + (int)scale - (int)largest_scale, 0);
    }

    __device__ void unpack(uint32_t lane, uint32_t group, group_operands &to) const
    {
        const uint4 all = codes[lane];
        const uint32_t words[] = {group ? all.z : all.x, group ? all.w : all.y};
#pragma unroll
        for (uint32_t each = 0; each < GROUP_STEPS * 4; each++) {
            uint32_t step = each / 4, pair = each % 4;
            uint32_t byte = exponents[lane / 4] >> 8 * (2 * group + pair % 2) & 0xff;
            to[step][pair] = multiply_bf16_pairs(unpack_codes(words[step], pair),
                                                 byte * (BOTH_HALVES << BF16_EXPONENT_BIT));
        }
    }
};

template <typename Chunk>
SHARED_INLINE uint32_t strip_chunks(const experts &matrix)
{
    return DIVIDE_UP(matrix.inputs, Chunk::INPUTS);
}
