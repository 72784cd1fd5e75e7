/* A block's share of an expert product: some strips of one expert, for a run of its list.
 *
 * Weights and input go round a ring in shared memory, a slice of inputs at a time. Each chunk of
 * weights belongs to one warp, which unpacks it once in registers and uses it for all the rows. */
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/expert_formats.cuh"
#include "kernels/cuda/expert_product.h"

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
    /* A line is one row's share of a slice. Its padding moves the next to other banks. */
    static constexpr uint32_t SLICE_INPUTS = SPLITS * chunk::INPUTS;
    static constexpr uint32_t LINE_VECTORS = SLICE_INPUTS / VECTOR_ELEMENTS;
    static constexpr uint32_t LINE_BYTES = (LINE_VECTORS + 1) * sizeof(uint4);
    static constexpr uint32_t STAGE_CHUNKS = BLOCK_WARPS * STRIPS;
    static constexpr uint32_t WEIGHT_BYTES = STAGES * STAGE_CHUNKS * sizeof(chunk);
    /* Bands with no rows are skipped this many at a time. That costs branches, which only the warps
     * of a second block can hide. */
    static constexpr uint32_t BANDS_AT_ONCE = RESIDENT_BLOCKS > 1 ? MIN(BANDS, 2) : BANDS;

    /* No list is longer than the step. */
    SHARED_INLINE uint32_t lines(const expert_product &job)
    {
        return BANDS == 1 ? MIN(job.rows, ROWS) : ROWS;
    }

    static size_t shared_bytes(const expert_product &job)
    {
        size_t sums_bytes = SPLITS > 1 ? BLOCK_THREADS * STRIPS * BANDS * sizeof(float4) : 0;
        return MAX(WEIGHT_BYTES + STAGES * lines(job) * LINE_BYTES, sums_bytes);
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

template <typename Layout>
struct block : Layout {
    using Layout::BANDS, Layout::BANDS_AT_ONCE, Layout::LINE_BYTES, Layout::LINE_VECTORS;
    using Layout::ROWS, Layout::SPLITS, Layout::STAGE_CHUNKS, Layout::STAGES, Layout::STRIPS;
    using chunk = typename Layout::chunk;
    static constexpr uint32_t LINES_AT_ONCE = BLOCK_THREADS / LINE_VECTORS;
    static constexpr uint32_t THREAD_LINES = DIVIDE_UP(ROWS, LINES_AT_ONCE);

    const expert_product &job;
    const run rows;
    const uint32_t *const choices =
        job.routes.lists + (size_t)rows.expert * job.routes.list_capacity + rows.first;
    const uint32_t lane = threadIdx.x % WARP_LANES, warp = shuffle(threadIdx.x / WARP_LANES, 0);
    const uint32_t split = warp % SPLITS, strips = expert_strips(&job.matrix);
    const uint32_t first_strip =
        blockIdx.x % Layout::blocks_per_run(job) * Layout::BLOCK_STRIPS + warp / SPLITS * STRIPS;
    const uint32_t chunks = strip_chunks<chunk>(job.matrix), slices = DIVIDE_UP(chunks, SPLITS);
    /* Slices in which this warp has a chunk. */
    const uint32_t own_slices = first_strip < strips ? (chunks + SPLITS - 1 - split) / SPLITS : 0;
    const uint32_t stage_input_bytes = Layout::lines(job) * LINE_BYTES;

    /* In the first stage: the warp's chunks, where the thread copies input to, and where it points
     * load_matrices(). */
    chunk *const weights = pin_shared(shared_memory<chunk>() + warp * STRIPS);
    char *const input_target = input_at(threadIdx.x / LINE_VECTORS, threadIdx.x % LINE_VECTORS);
    const char *const input_fragment = input_at(min(lane % BAND_ROWS, Layout::lines(job) - 1),
                                                split *LINE_VECTORS / SPLITS + lane / BAND_ROWS);

    const uint4 *weight_source = nullptr;
    uint32_t input_rows[THREAD_LINES] = {};
    float sums[STRIPS][BANDS][4] = {};

    DEVICE_INLINE char *input_at(uint32_t line, uint32_t vector)
    {
        return pin_shared(shared_memory<char>() + Layout::WEIGHT_BYTES + line * LINE_BYTES +
                          vector * sizeof(uint4));
    }

    __device__ void find_sources()
    {
        size_t strip = (size_t)rows.expert * strips + min(first_strip, strips - 1);
        const chunk *first = static_cast<const chunk *>(job.matrix.chunks) + strip * chunks + split;
        weight_source = reinterpret_cast<const uint4 *>(first) + lane;
#pragma unroll
        for (uint32_t i = 0; i < THREAD_LINES; i++) {
            uint32_t line = i * LINES_AT_ONCE + threadIdx.x / LINE_VECTORS;
            input_rows[i] = load_from_l2(choices + min(line, rows.count - 1));
        }
    }

    __device__ void copy_weights(uint32_t slice) const
    {
        constexpr uint32_t VECTORS = sizeof(chunk) / sizeof(uint4);
        auto *to = reinterpret_cast<uint4 *>(weights + slice % STAGES * STAGE_CHUNKS) + lane;
#pragma unroll
        for (uint32_t i = 0; i < STRIPS; i++) {
            const uint4 *from = weight_source + (i * chunks + slice * SPLITS) * VECTORS;
#pragma unroll
            for (uint32_t vector = 0; vector < VECTORS; vector += WARP_LANES)
                if (slice < own_slices && first_strip + i < strips && vector + lane < VECTORS)
                    copy_async(to + i * VECTORS + vector, from + vector);
        }
    }

    /* Columns past the end become zeros. */
    __device__ void copy_input(uint32_t slice) const
    {
        uint32_t width = job.matrix.inputs;
        uint32_t at = slice * Layout::SLICE_INPUTS + threadIdx.x % LINE_VECTORS * VECTOR_ELEMENTS;
        const uint16_t *from = job.input + (at < width ? at : 0);
        char *to = input_target + slice % STAGES * stage_input_bytes;
#pragma unroll
        for (uint32_t i = 0; i < THREAD_LINES; i++)
            if (slice < slices && i * LINES_AT_ONCE + threadIdx.x / LINE_VECTORS < rows.count)
                copy_async(to + i * LINES_AT_ONCE * LINE_BYTES,
                           from + (size_t)input_rows[i] * width, at < width ? sizeof(uint4) : 0);
    }

    __device__ void fill_ring()
    {
        find_sources();
#pragma unroll
        for (uint32_t slice = 0; slice < STAGES - 1; slice++)
            copy_weights(slice);
        if (job.activations) {
#pragma unroll
            for (uint32_t &row : input_rows)
                row /= job.routes.shape.per_token;
        }
        wait_for_earlier_kernels();
#pragma unroll
        for (uint32_t slice = 0; slice < STAGES - 1; slice++) {
            copy_input(slice);
            copy_commit();
        }
    }

    __device__ void multiply_bands(const group_operands (&a)[STRIPS], const char *input,
                                   uint32_t first_band)
    {
#pragma unroll
        for (uint32_t band = first_band; band < first_band + BANDS_AT_ONCE; band++) {
            uint32_t b[4];
            load_matrices(b, input + band * BAND_ROWS * LINE_BYTES);
#pragma unroll
            for (uint32_t each = 0; each < GROUP_STEPS * STRIPS; each++) {
                uint32_t step = each / STRIPS, i = each % STRIPS;
                mma_16x8x16<SLUICE_BF16>(sums[i][band], a[i][step], b[2 * step], b[2 * step + 1]);
            }
        }
    }

    /* Rows and strips that were not copied give sums that are not stored. */
    __device__ void multiply(uint32_t slice)
    {
        const chunk *stage = weights + slice % STAGES * STAGE_CHUNKS;
        const char *input = input_fragment + slice % STAGES * stage_input_bytes;
#pragma unroll
        for (uint32_t group = 0; group < chunk::GROUPS; group++) {
            group_operands a[STRIPS];
#pragma unroll
            for (uint32_t i = 0; i < STRIPS; i++)
                stage[i].unpack(lane, group, a[i]);
#pragma unroll
            for (uint32_t band = 0; band < BANDS; band += BANDS_AT_ONCE)
                if (band == 0 || band * BAND_ROWS < rows.count)
                    multiply_bands(a, input + group * MXFP4_GROUP * sizeof(uint16_t), band);
        }
    }

    /* Leaves the totals with the first warp of each split. */
    __device__ void add_up_splits()
    {
        using warp_sums = float4[STRIPS * BANDS][WARP_LANES];
        warp_sums *of_warp = shared_memory<warp_sums>() + warp;
        block_barrier();
#pragma unroll
        for (uint32_t each = 0; each < STRIPS * BANDS; each++) {
            const float(&own)[4] = sums[each / BANDS][each % BANDS];
            if (split > 0) of_warp[0][each][lane] = {own[0], own[1], own[2], own[3]};
        }
        block_barrier();
        if (split > 0) return;
#pragma unroll
        for (uint32_t each = 0; each < STRIPS * BANDS * (SPLITS - 1); each++) {
            uint32_t tile = each % (STRIPS * BANDS);
            float(&own)[4] = sums[tile / BANDS][tile % BANDS];
            const float4 part = of_warp[1 + each / (STRIPS * BANDS)][tile][lane];
            own[0] += part.x, own[1] += part.y, own[2] += part.z, own[3] += part.w;
        }
    }

    /* The first of the lane's two outputs in a strip. */
    __device__ uint32_t output_of(uint32_t strip) const
    {
        return (first_strip + strip) * STRIP_OUTPUTS + lane / 4 * 2;
    }

    __device__ float2 term_of(const float *terms, uint32_t strip, float absent) const
    {
        uint32_t outputs = job.matrix.outputs, output = min(output_of(strip), outputs - 2);
        if (!terms) return make_float2(absent, absent);
        return *reinterpret_cast<const float2 *>(terms + (size_t)rows.expert * outputs + output);
    }

    /* What the end reads. A block of one band is all latency, and so fetches it at the start. */
    struct ending {
        float2 factors[STRIPS], biases[STRIPS];
        uint32_t choices[2 * BANDS];
    };

    __device__ uint32_t line_of(uint32_t lane_row) const
    {
        return lane_row / 2 * BAND_ROWS + lane % 4 * 2 + lane_row % 2;
    }

    __device__ void fetch(ending &end) const
    {
#pragma unroll
        for (uint32_t i = 0; i < STRIPS; i++) {
            end.factors[i] = term_of(job.matrix.factors, i, 1);
            end.biases[i] = term_of(job.matrix.bias, i, 0);
        }
#pragma unroll
        for (uint32_t j = 0; j < 2 * BANDS; j++)
            end.choices[j] = load_from_l2(choices + min(line_of(j), rows.count - 1));
    }

    /* Calls store(index in [choice, output], sums of that output and the next). */
    template <typename Store>
    __device__ void finish(const ending &end, Store store) const
    {
#pragma unroll
        for (uint32_t each = 0; each < 2 * BANDS * STRIPS; each++) {
            uint32_t j = each / STRIPS, i = each % STRIPS;
            const float *own = sums[i][j / 2] + j % 2;
            if (line_of(j) < rows.count && output_of(i) < job.matrix.outputs)
                store((size_t)end.choices[j] * job.matrix.outputs + output_of(i),
                      make_float2(fmaf(own[0], end.factors[i].x, end.biases[i].x),
                                  fmaf(own[2], end.factors[i].y, end.biases[i].y)));
        }
    }

    __device__ void compute()
    {
        ending end;
        if (BANDS == 1) fetch(end);
        fill_ring();
#pragma unroll 1
        for (uint32_t slice = 0; slice < slices; slice++) {
            copy_wait<STAGES - 2>();
            block_barrier();
            copy_weights(slice + STAGES - 1);
            copy_input(slice + STAGES - 1);
            copy_commit();
            if (slice < own_slices) multiply(slice);
        }
        if constexpr (SPLITS > 1) add_up_splits();
        if (split > 0) return;
        if (BANDS > 1) fetch(end);
        if (job.activations)
            finish(end, [&](size_t index, float2 pair) {
                job.activations[index / 2] = gated_activation(job.gating, pair);
            });
        else
            finish(end, [&](size_t index, float2 pair) {
                *reinterpret_cast<float2 *>(job.sums + index) = pair;
            });
    }
};

/* The first product lets the second start only once the lists are written. So the second reads
 * them, and starts on its weights, before it waits. */
template <typename Layout>
__global__ void __launch_bounds__(BLOCK_THREADS, Layout::RESIDENT_BLOCKS)
    kernel(const __grid_constant__ expert_product job)
{
    if (job.activations) wait_for_earlier_kernels();
    let_next_kernel_start();
    run rows = find_run<Layout::ROWS>(job.routes, blockIdx.x / Layout::blocks_per_run(job));
    if (rows.count > 0)
        block<Layout>{{}, job, rows}.compute();
    else
        wait_for_earlier_kernels();
}

} // namespace expert_tile
