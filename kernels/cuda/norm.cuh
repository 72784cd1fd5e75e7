/* RMS norm, for the few-row kernel and for the kernel that does nothing else. */
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.h"

/* The warps of a block form a team for each row. A row of up to this many vectors for each member
 * is read once and stays in registers. */
constexpr uint32_t NORM_HELD_VECTORS = 4;

SHARED_INLINE uint32_t norm_team_threads(uint32_t rows)
{
    return BLOCK_WARPS / rows * WARP_LANES;
}

/* A thread's vectors first, first + stride and so on; zeros from `end`. */
struct held_vectors {
    uint32_t stride, end;
    float4 x[NORM_HELD_VECTORS][2];
    uint4 gains[NORM_HELD_VECTORS];

    __device__ void load_gains(const uint16_t *gain, uint32_t first)
    {
#pragma unroll
        for (uint32_t i = 0, at = first; i < NORM_HELD_VECTORS; i++, at += stride)
            gains[i] = at < end ? reinterpret_cast<const uint4 *>(gain)[at] : uint4{};
    }

    __device__ void load_x(const float *row, uint32_t first)
    {
#pragma unroll
        for (uint32_t i = 0, at = first; i < NORM_HELD_VECTORS; i++, at += stride) {
            x[i][0] = at < end ? reinterpret_cast<const float4 *>(row)[2 * at] : float4{};
            x[i][1] = at < end ? reinterpret_cast<const float4 *>(row)[2 * at + 1] : float4{};
        }
    }

    __device__ float sum_of_squares() const
    {
        auto of = [](float4 v) { return fmaf(v.x, v.x, v.y * v.y) + fmaf(v.z, v.z, v.w * v.w); };
        float sum = 0;
#pragma unroll
        for (const auto &vector : x)
            sum += of(vector[0]) + of(vector[1]);
        return sum;
    }

    __device__ uint4 scaled(uint32_t i, float scale) const
    {
        auto pair = [=](float first, float second, uint32_t packed_gains) {
            float2 gain = unpack_pair<SLUICE_BF16>(packed_gains);
            return pack_pair<SLUICE_BF16>(first * scale * gain.x, second * scale * gain.y);
        };
        const float4 low = x[i][0], high = x[i][1];
        return {pair(low.x, low.y, gains[i].x), pair(low.z, low.w, gains[i].y),
                pair(high.x, high.y, gains[i].z), pair(high.z, high.w, gains[i].w)};
    }
};

DEVICE_INLINE float team_sum(float value, uint32_t team, uint32_t team_warps)
{
    float *of_warp = exchange_slots<float>();
    value = warp_reduce(value, [](float a, float b) { return a + b; });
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
    held_vectors held = {team_threads, team < count ? width / VECTOR_ELEMENTS : 0, {}, {}};
    held.load_gains(norm.gain, member);
    wait_for_earlier_kernels();

    float squares = 0;
#pragma unroll 1
    for (uint32_t first = member; first < held.end; first += span) {
        held.load_x(x, first);
        squares += held.sum_of_squares();
    }
    squares = team_sum(squares, team, team_threads / WARP_LANES);
    float scale = rsqrtf(fast_divide(squares, (float)width) + norm.epsilon);
#pragma unroll 1
    for (uint32_t first = member; first < held.end; first += span) {
        if (held.end > span) {
            held.load_gains(norm.gain, first);
            held.load_x(x, first);
        }
#pragma unroll
        for (uint32_t i = 0, at = first; i < NORM_HELD_VECTORS; i++, at += team_threads)
            if (at < held.end) store(team, at, held.scaled(i, scale));
    }
}
