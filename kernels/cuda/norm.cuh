/* RMS norm, for the few-row kernel and for the kernel that does nothing else. */
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.h"

/* The warps of a block form a team for each row. A row of up to this many vectors for each member
 * is read once and stays in registers. */
constexpr uint32_t NORM_HELD_VECTORS = 4;
/* There are registers for the gains of only so many while the row is on its way. */
constexpr uint32_t NORM_EARLY_GAINS = 2;

SHARED_INLINE uint32_t norm_team_threads(uint32_t rows)
{
    return BLOCK_WARPS / rows * WARP_LANES;
}

/* As many floats as make a vector of bf16. */
struct floats {
    float4 low, high;
};

/* Zeros from `end`. */
DEVICE_INLINE floats load_floats(const float *row, uint32_t index, uint32_t end)
{
    return index < end ? reinterpret_cast<const floats *>(row)[index] : floats{};
}

DEVICE_INLINE float sum_of_squares(floats x)
{
    auto of = [](float4 v) { return fmaf(v.x, v.x, v.y * v.y) + fmaf(v.z, v.z, v.w * v.w); };
    return of(x.low) + of(x.high);
}

DEVICE_INLINE uint4 scale_vector(floats x, float scale, floats gains)
{
    auto pairs = [=](float4 v, float4 gain) {
        return uint2{pack_pair<SLUICE_BF16>(v.x * scale * gain.x, v.y * scale * gain.y),
                     pack_pair<SLUICE_BF16>(v.z * scale * gain.z, v.w * scale * gain.w)};
    };
    const uint2 low = pairs(x.low, gains.low), high = pairs(x.high, gains.high);
    return {low.x, low.y, high.x, high.y};
}

DEVICE_INLINE float norm_scale(float squares, uint32_t width, float epsilon)
{
    return rsqrtf(fast_divide(squares, (float)width) + epsilon);
}

DEVICE_INLINE float team_sum(float value, uint32_t team, uint32_t team_warps)
{
    float *of_warp = exchange_slots<float>();
    value = warp_sum(value);
    if (threadIdx.x % WARP_LANES == 0) of_warp[threadIdx.x / WARP_LANES] = value;
    block_barrier();
    float sum = 0;
#pragma unroll
    for (uint32_t warp = 0; warp < BLOCK_WARPS; warp++)
        sum += warp - team * team_warps < team_warps ? of_warp[warp] : 0;
    return sum;
}

/* Waits for earlier kernels, as late as it can. The block then normalises `count` rows, at most one
 * for each warp, and calls store(row - first_row, index, vector) with each vector of bf16. */
template <typename Store>
DEVICE_INLINE void normalize_rows(const norm_input &norm, uint32_t width, uint32_t first_row,
                                  uint32_t count, Store store)
{
    uint32_t team_threads = norm_team_threads(count), span = NORM_HELD_VECTORS * team_threads;
    uint32_t team = threadIdx.x / team_threads, member = threadIdx.x % team_threads;
    size_t row = first_row + min(team, count - 1);
    const float *x = norm.residual + (norm.rows ? norm.rows[row] : row) * width;
    uint32_t end = team < count ? width / VECTOR_ELEMENTS : 0;
    floats held[NORM_HELD_VECTORS], early_gains[NORM_EARLY_GAINS];
#pragma unroll
    for (uint32_t i = 0, at = member; i < NORM_HELD_VECTORS; i++, at += team_threads) {
        if (i < NORM_EARLY_GAINS)
            early_gains[i] = load_floats(norm.gain, at, end);
        else if (at < end)
            prefetch_to_l2(norm.gain + at * VECTOR_ELEMENTS);
    }
    wait_for_earlier_kernels();

#pragma unroll
    for (uint32_t i = 0; i < NORM_HELD_VECTORS; i++)
        held[i] = load_floats(x, member + i * team_threads, end);
    float squares = 0;
#pragma unroll
    for (const floats &vector : held)
        squares += sum_of_squares(vector);
#pragma unroll 1
    for (uint32_t at = member + span; at < end; at += team_threads)
        squares += sum_of_squares(load_floats(x, at, end));
    squares = team_sum(squares, team, team_threads / WARP_LANES);
    float scale = norm_scale(squares, width, norm.epsilon);
#pragma unroll
    for (uint32_t i = 0, at = member; i < NORM_HELD_VECTORS; i++, at += team_threads) {
        if (at >= end) return;
        floats gains = i < NORM_EARLY_GAINS ? early_gains[i] : load_floats(norm.gain, at, end);
        store(team, at, scale_vector(held[i], scale, gains));
    }
#pragma unroll 1
    for (uint32_t at = member + span; at < end; at += team_threads)
        store(team, at,
              scale_vector(load_floats(x, at, end), scale, load_floats(norm.gain, at, end)));
}
