/* How an expert product is cut into blocks, and how a block's shared memory is laid out. */
#pragma once

#include "kernels/cuda/expert_formats.cuh"
#include "kernels/cuda/expert_product.h"
#include "kernels/cuda/warpgroup.cuh"

namespace expert_tile
{

constexpr uint32_t BAND_ROWS = 8; /* of the tensor cores' second operand */

/* A warp takes WARP_STRIPS strips. SPLITS warps take the same ones and a chunk each of a slice;
 * their sums meet in a fixed order at the end. */
template <typename CHUNK, uint32_t ROW_COUNT, uint32_t WARP_STRIPS, uint32_t SPLIT_COUNT,
          uint32_t STAGE_COUNT, uint32_t RESIDENT>
struct layout {
    using chunk = CHUNK;
    static constexpr uint32_t ROWS = ROW_COUNT, STRIPS = WARP_STRIPS, SPLITS = SPLIT_COUNT;
    static constexpr uint32_t STAGES = STAGE_COUNT, RESIDENT_BLOCKS = RESIDENT;
    static constexpr uint32_t BANDS = ROWS / BAND_ROWS;
    static constexpr uint32_t BLOCK_STRIPS = STRIPS * BLOCK_WARPS / SPLITS;
    static constexpr uint32_t SLICE_INPUTS = SPLITS * chunk::INPUTS;
    static constexpr uint32_t LINE_VECTORS = SLICE_INPUTS / VECTOR_ELEMENTS;
    /* A line is one row's share of a slice. Lines make up panels for warpgroup.cuh if they can.
     * Otherwise padding moves each to other banks. */
    static constexpr bool HAS_PANELS =
        SPLITS == 1 && LINE_VECTORS * sizeof(uint4) == PANEL_LINE_BYTES && ROWS % PANEL_LINES == 0;
    static constexpr uint32_t LINE_BYTES = (LINE_VECTORS + !HAS_PANELS) * sizeof(uint4);
    /* Slices on their way. A product may still be reading the panels of the slice before. */
    static constexpr uint32_t AHEAD = STAGES - 1 - HAS_PANELS;
    static constexpr uint32_t STAGE_CHUNKS = BLOCK_WARPS * STRIPS;
    static constexpr uint32_t WEIGHT_BYTES = STAGES * STAGE_CHUNKS * sizeof(chunk);
    /* Without panels, bands that have no rows are skipped, this many at a time. */
    static constexpr uint32_t BANDS_AT_ONCE = MIN(BANDS, 2);

    /* No list is longer than the step. */
    SHARED_INLINE uint32_t lines(const expert_product &job)
    {
        return BANDS == 1 ? MIN(job.rows, ROWS) : ROWS;
    }

    static size_t shared_bytes(const expert_product &job)
    {
        size_t sums_bytes = SPLITS > 1 ? BLOCK_THREADS * STRIPS * BANDS * sizeof(float4) : 0;
        size_t input_bytes = STAGES * lines(job) * LINE_BYTES + HAS_PANELS * PANEL_ALIGNMENT;
        return MAX(WEIGHT_BYTES + input_bytes, sums_bytes);
    }

    SHARED_INLINE uint32_t blocks_per_run(const expert_product &job)
    {
        return DIVIDE_UP(expert_strips(&job.matrix), BLOCK_STRIPS);
    }
};

/* Up to ROWS entries of an expert's list. */
struct run {
    uint32_t expert, first, count;
};

/* Numbers the runs of all the lists in turn. Past the last one, the count is 0. */
template <uint32_t ROWS>
DEVICE_INLINE run find_run(const routing &routes, uint32_t index)
{
    uint32_t lane = threadIdx.x % WARP_LANES;
    for (uint32_t base = 0; base < routes.shape.count; base += WARP_LANES) {
        uint32_t expert = base + lane;
        uint32_t length =
            expert < routes.shape.count ? load_from_l2(routes.list_lengths + expert) : 0;
        uint32_t runs = DIVIDE_UP(length, ROWS), through = warp_running_sum(runs);
        if (uint32_t reached = warp_ballot(index < through)) {
            uint32_t owner = __ffs(reached) - 1;
            uint32_t first = (index - shuffle(through - runs, owner)) * ROWS;
            return {base + owner, first, min(shuffle(length, owner) - first, ROWS)};
        }
        index -= shuffle(through, WARP_LANES - 1);
    }
    return {};
}

} // namespace expert_tile
