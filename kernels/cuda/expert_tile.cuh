/* A block's share of an expert product: some strips of one expert, for a run of its list.
 *
 * Weights and input go round a ring in shared memory, a slice of inputs at a time. Each chunk of
 * weights belongs to one warp, which unpacks it once in registers and uses it for all the rows. */
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/expert_layout.cuh"

namespace expert_tile
{

template <typename Layout>
struct block : Layout {
    using Layout::AHEAD, Layout::HAS_PANELS;
    using Layout::BANDS, Layout::BANDS_AT_ONCE, Layout::LINE_BYTES, Layout::LINE_VECTORS;
    using Layout::ROWS, Layout::SPLITS, Layout::STAGE_CHUNKS, Layout::STAGES, Layout::STRIPS;
    using chunk = typename Layout::chunk;
    static constexpr uint32_t LINES_AT_ONCE = BLOCK_THREADS / LINE_VECTORS;
    static constexpr uint32_t THREAD_LINES = DIVIDE_UP(ROWS, LINES_AT_ONCE);
    /* The warp copies a chunk a vector a lane, and what is left of all its chunks in one go. */
    static constexpr uint32_t VECTORS = sizeof(chunk) / sizeof(uint4);
    static constexpr uint32_t TAIL_VECTORS = VECTORS % WARP_LANES, TAIL = VECTORS - TAIL_VECTORS;
    static_assert(STRIPS * TAIL_VECTORS <= WARP_LANES && STRIPS <= SPARE_STRIPS + 1);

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

    /* In the first stage: the warp's chunks, where the thread copies to, and where it points
     * load_matrices(). */
    chunk *const weights = shared_memory<chunk>() + warp * STRIPS;
    uint4 *const weight_target = pin_shared(reinterpret_cast<uint4 *>(weights) + lane);
    uint4 *const tail_target = pin_shared(reinterpret_cast<uint4 *>(weights) + tail_vector(1));
    char *const input_target = input_at(threadIdx.x / LINE_VECTORS, threadIdx.x % LINE_VECTORS);
    const char *const input_fragment = input_at(min(lane % BAND_ROWS, Layout::lines(job) - 1),
                                                split *LINE_VECTORS / SPLITS + lane / BAND_ROWS);

    /* The copies read on from these, one slice after another. */
    const uint4 *weight_source = nullptr, *tail_source = nullptr;
    const uint16_t *input_sources[THREAD_LINES] = {};
    float sums[STRIPS][BANDS][4] = {};

    DEVICE_INLINE char *input_ring()
    {
        char *ring = shared_memory<char>() + Layout::WEIGHT_BYTES;
        return HAS_PANELS ? align_panel(ring) : ring;
    }

    DEVICE_INLINE char *input_at(uint32_t line, uint32_t vector)
    {
        return pin_shared(input_ring() + (HAS_PANELS ? panel_offset(line, vector)
                                                     : line * LINE_BYTES + vector * sizeof(uint4)));
    }

    /* The lane's part of the tails, where strips are `stride` chunks apart. */
    __device__ uint32_t tail_vector(uint32_t stride) const
    {
        constexpr uint32_t LANES = MAX(TAIL_VECTORS, 1);
        return lane / LANES % STRIPS * stride * VECTORS + TAIL + lane % LANES;
    }

    __device__ uint32_t copied_line(uint32_t i) const
    {
        return i * LINES_AT_ONCE + threadIdx.x / LINE_VECTORS;
    }

    __device__ uint32_t copied_column() const
    {
        return threadIdx.x % LINE_VECTORS * VECTOR_ELEMENTS;
    }

    __device__ void copy_weights(uint32_t slice)
    {
        if (slice >= own_slices) return;
        uint32_t stage = slice % STAGES * STAGE_CHUNKS * VECTORS;
#pragma unroll
        for (uint32_t i = 0; i < STRIPS; i++) {
#pragma unroll
            for (uint32_t vector = 0; vector < TAIL; vector += WARP_LANES)
                copy_async(weight_target + stage + i * VECTORS + vector,
                           weight_source + (size_t)i * (chunks * VECTORS) + vector);
        }
        if (TAIL_VECTORS > 0 && lane < STRIPS * TAIL_VECTORS)
            copy_async(tail_target + stage, tail_source);
        weight_source += SPLITS * VECTORS;
        tail_source += SPLITS * VECTORS;
    }

    /* Columns past the end become zeros. */
    __device__ void copy_input(uint32_t slice)
    {
        if (slice >= slices) return;
        bool is_inside = slice * Layout::SLICE_INPUTS + copied_column() < job.matrix.inputs;
        char *to = input_target + slice % STAGES * stage_input_bytes;
#pragma unroll
        for (uint32_t i = 0; i < THREAD_LINES; i++) {
            if (copied_line(i) >= rows.count) return;
            copy_async(to + i * LINES_AT_ONCE * LINE_BYTES, input_sources[i],
                       is_inside ? sizeof(uint4) : 0);
            input_sources[i] += Layout::SLICE_INPUTS;
        }
    }

    __device__ void fill_ring()
    {
        size_t strip = (size_t)rows.expert * strips + min(first_strip, strips - 1);
        const chunk *first = static_cast<const chunk *>(job.matrix.chunks) + strip * chunks + split;
        weight_source = reinterpret_cast<const uint4 *>(first) + lane;
        tail_source = reinterpret_cast<const uint4 *>(first) + tail_vector(chunks);
#pragma unroll
        for (uint32_t slice = 0; slice < AHEAD; slice++)
            copy_weights(slice);
#pragma unroll
        for (uint32_t i = 0; i < THREAD_LINES; i++) {
            if (copied_line(i) >= rows.count) break;
            uint32_t choice = load_from_l2(choices + copied_line(i));
            size_t row = job.activations ? choice / job.routes.shape.per_token : choice;
            input_sources[i] = job.input + row * job.matrix.inputs + copied_column();
        }
        wait_for_earlier_kernels();
#pragma unroll
        for (uint32_t slice = 0; slice < AHEAD; slice++) {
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

    /* Rows and strips past the end give sums that are not stored. */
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

    __device__ void copy_ahead(uint32_t slice)
    {
        copy_weights(slice + AHEAD);
        copy_input(slice + AHEAD);
        copy_commit();
    }

    /* Each group of weights is unpacked while the products of the one before it run. */
    __device__ void multiply_panels(uint32_t slice, uint32_t group)
    {
        const chunk *stage = weights + slice % STAGES * STAGE_CHUNKS;
        const char *input = input_ring() + slice % STAGES * stage_input_bytes;
        group_operands a[STRIPS];
#pragma unroll
        for (uint32_t i = 0; i < STRIPS; i++)
            stage[i].unpack(lane, group, a[i]);
        settle_all(a);
        warpgroup_begin();
#pragma unroll
        for (uint32_t each = 0; each < GROUP_STEPS * STRIPS * BANDS; each += PANEL_BANDS) {
            uint32_t step = each / BANDS / STRIPS, i = each / BANDS % STRIPS, band = each % BANDS;
            warpgroup_multiply(&sums[i][band], a[i][step], input + band * BAND_ROWS * LINE_BYTES,
                               group * GROUP_STEPS + step);
        }
        warpgroup_commit();
    }

    __device__ void take_slice(uint32_t slice)
    {
        copy_wait<AHEAD - 1>();
        if (HAS_PANELS) publish_panel();
        block_barrier();
        if constexpr (HAS_PANELS) {
#pragma unroll
            for (uint32_t group = 0; group < chunk::GROUPS; group++) {
                multiply_panels(slice, group);
                if (group == 0) copy_ahead(slice);
                warpgroup_wait<1>();
            }
        } else {
            copy_ahead(slice);
            if (slice < own_slices) multiply(slice);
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

    /* What the end reads. A block of one band is all latency, and so fetches it early. */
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
        ending end = {};
        fill_ring();
        if (BANDS == 1 && split == 0) fetch(end);
        if (HAS_PANELS) settle_all(sums);
#pragma unroll 1
        for (uint32_t slice = 0; slice < slices; slice++)
            take_slice(slice);
        if constexpr (HAS_PANELS) {
            warpgroup_wait<0>();
            settle_all(sums);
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
