/* RMS norm, for the few-row kernel and for the kernel that does nothing else. */
#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/product.h"

DEVICE_INLINE float sum_of_squares(float4 x)
{
    return fmaf(x.x, x.x, x.y * x.y) + fmaf(x.z, x.z, x.w * x.w);
}

DEVICE_INLINE uint32_t scale_pair(float first, float second, float scale, uint32_t gains)
{
    float2 gain = unpack_pair<SLUICE_BF16>(gains);
    return pack_pair<SLUICE_BF16>(first * scale * gain.x, second * scale * gain.y);
}

/* The block normalises `count` rows, at most one for each warp, and calls
 * store(row - first_row, index, vector) with each vector of bf16 results. */
template <typename Store>
DEVICE_INLINE void normalize_rows(const norm_input &norm, uint32_t width, uint32_t first_row,
                                  uint32_t count, Store store)
{
    uint32_t team_warps = BLOCK_WARPS / count, team_threads = team_warps * WARP_LANES;
    uint32_t team = threadIdx.x / team_threads, member = threadIdx.x % team_threads;
    uint32_t vectors = team < count ? width / VECTOR_ELEMENTS : 0;
    size_t row = first_row + min(team, count - 1);
    if (norm.rows) row = norm.rows[row];
    const auto *x = reinterpret_cast<const float4 *>(norm.residual + row * width);

    float squares = 0;
#pragma unroll 4
    for (uint32_t i = member; i < 2 * vectors; i += team_threads)
        squares += sum_of_squares(x[i]);
    squares = warp_reduce(squares, [](float a, float b) { return a + b; });
    float *of_warp = exchange_slots<float>();
    if (threadIdx.x % WARP_LANES == 0) of_warp[threadIdx.x / WARP_LANES] = squares;
    block_barrier();
    if (team >= count) return;
    squares = 0;
    for (uint32_t warp = 0; warp < team_warps; warp++)
        squares += of_warp[team * team_warps + warp];

    float scale = rsqrtf(squares / (float)width + norm.epsilon);
#pragma unroll 2
    for (uint32_t i = member; i < vectors; i += team_threads) {
        uint4 gains = reinterpret_cast<const uint4 *>(norm.gain)[i];
        float4 low = x[2 * i], high = x[2 * i + 1];
        store(team, i,
              uint4{scale_pair(low.x, low.y, scale, gains.x),
                    scale_pair(low.z, low.w, scale, gains.y),
                    scale_pair(high.x, high.y, scale, gains.z),
                    scale_pair(high.z, high.w, scale, gains.w)});
    }
}

/* The gain is a weight, so it need not wait for earlier kernels. */
DEVICE_INLINE void prefetch_gain(const norm_input &norm, uint32_t width)
{
    constexpr uint32_t SECTOR_ELEMENTS = 16;
    for (uint32_t i = threadIdx.x; i < DIVIDE_UP(width, SECTOR_ELEMENTS); i += BLOCK_THREADS)
        prefetch_to_l2(norm.gain + i * SECTOR_ELEMENTS);
}
