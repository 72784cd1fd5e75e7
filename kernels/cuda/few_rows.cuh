/* The product of up to MOST_FEW_ROWS rows, which takes as long as reading its weights.
 *
 * A block for each multiprocessor takes a run of tiles of outputs. It streams each tile through a
 * ring in shared memory, a slice of inputs at a time. The warps split each slice between them, and
 * their sums meet in a fixed order at the end of the tile.
 *
 * Memory would idle between two kernels. So a block takes under half of a multiprocessor, and lets
 * the next kernel in as it runs out of weights to ask for; that one fills its ring, and L2, before
 * it waits for its input. */
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/norm.cuh"

namespace few_rows
{

constexpr uint32_t MMA_OUTPUTS = 16, MMA_ROWS = 8;
/* A line is one row's share of a slice: a vector for each lane. */
constexpr uint32_t LINE_VECTORS = WARP_LANES;
constexpr uint32_t SLICE_INPUTS = LINE_VECTORS * VECTOR_ELEMENTS;
constexpr uint32_t RING_WEIGHT_LINES = 128, MOST_INPUT_LINES = 64;
/* In stages of 16 outputs, each a third of a microsecond on an H100. */
constexpr uint32_t PREFETCH_STAGES = 6, PREFETCH_STAGES_AFTER_ATTENTION = 16, EARLY_STAGES = 8;

struct line {
    uint4 vectors[LINE_VECTORS];
};

/* A stage is one slice of one tile. */
struct arguments {
    product job;
    uint32_t tiles, tiles_per_block, slices;
    uint32_t ring_stages;     /* those in use, which are fewer in a small product */
    uint32_t prefetch_stages; /* to L2, beyond the ring */
    uint32_t early_stages;    /* the next kernel may start this many before the end */
};

/* Odd rows swap the halves of each 128 bytes, so that a fragment's load hits every bank once. */
DEVICE_INLINE uint4 &vector_of(line *lines, uint32_t row, uint32_t index)
{
    return lines[row].vectors[index ^ (row % 2 * 4)];
}

struct cursor {
    uint32_t stage, tile, slice;

    __device__ void advance(uint32_t slices)
    {
        stage++;
        if (++slice < slices) return;
        slice = 0;
        tile++;
    }
};

/* A tile is SCALE x SCALE tensor-core tiles: more rows read more input for each weight otherwise.
 */
template <uint32_t SCALE>
struct block {
    static constexpr uint32_t OUTPUTS = SCALE * MMA_OUTPUTS, ROWS = SCALE * MMA_ROWS;
    static constexpr uint32_t STAGES = RING_WEIGHT_LINES / OUTPUTS;
    static_assert(LINEAR_OUTPUT_UNIT % OUTPUTS == 0 && STAGES * ROWS <= MOST_INPUT_LINES);

    const arguments &args;
    const product &job = args.job;
    const uint32_t lane = threadIdx.x % WARP_LANES, warp = threadIdx.x / WARP_LANES;
    const uint32_t first_tile = blockIdx.x * args.tiles_per_block;
    const uint32_t stages = min(args.tiles_per_block, args.tiles - first_tile) * args.slices;
    line *const ring = reinterpret_cast<line *>(shared_memory<block_exchange>() + 1);
    float sums[SCALE][SCALE][4] = {};

    __device__ line *weight_lines(cursor at) const
    {
        return ring + at.stage % STAGES * OUTPUTS;
    }

    /* Normalised rows stay whole. Other input goes round a ring, like the weights. */
    __device__ line *input_lines(cursor at) const
    {
        uint32_t place = job.norm.residual ? at.slice : at.stage % STAGES;
        return ring + args.ring_stages * OUTPUTS + place * job.rows;
    }

    __device__ const uint16_t *tile_weights(cursor at) const
    {
        return job.linear.weights + (size_t)at.tile * OUTPUTS * job.linear.inputs;
    }

    template <uint32_t MOST>
    __device__ void copy_lines(line *to, const uint16_t *matrix, uint32_t count, cursor at) const
    {
        uint32_t width = job.linear.inputs;
        uint32_t column = at.slice * SLICE_INPUTS + lane * VECTOR_ELEMENTS;
        if (at.stage >= stages || column >= width) return;
#pragma unroll
        for (uint32_t first = 0; first < MOST; first += BLOCK_WARPS) {
            uint32_t row = first + warp;
            if (row < count) copy_async(&vector_of(to, row, lane), matrix + (row * width + column));
        }
    }

    __device__ void copy_weights(cursor at) const
    {
        copy_lines<OUTPUTS>(weight_lines(at), tile_weights(at), OUTPUTS, at);
    }

    __device__ void copy_input(cursor at) const
    {
        if (!job.norm.residual) copy_lines<ROWS>(input_lines(at), job.input, job.rows, at);
    }

    __device__ void prefetch_weights(cursor at) const
    {
        uint32_t column = at.slice * SLICE_INPUTS, width = job.linear.inputs;
        if (threadIdx.x < OUTPUTS)
            prefetch_range_to_l2(tile_weights(at) + (threadIdx.x * width + column),
                                 min(SLICE_INPUTS, width - column) * sizeof(uint16_t));
    }

    /* Returns the first stage that is not yet on its way. */
    __device__ cursor fill_ring() const
    {
        const cursor first = {0, first_tile, 0};
        cursor at = first;
        if (job.norm.residual) prefetch_gain(job.norm, job.linear.inputs);
        for (; at.stage < STAGES - 1; at.advance(args.slices))
            copy_weights(at);
        for (; at.stage < min(stages, STAGES - 1 + args.prefetch_stages); at.advance(args.slices))
            prefetch_weights(at);
        if (stages <= args.early_stages) let_next_kernel_start();

        wait_for_earlier_kernels();
        for (at = first; at.stage < STAGES - 1; at.advance(args.slices)) {
            copy_input(at);
            copy_commit();
        }
        if (job.norm.residual)
            normalize_rows(job.norm, job.linear.inputs, 0, job.rows,
                           [&](uint32_t row, uint32_t index, uint4 vector) {
                               line *lines = input_lines({0, 0, index / LINE_VECTORS});
                               vector_of(lines, row, index % LINE_VECTORS) = vector;
                           });
        return at;
    }

    /* A lane takes eight neighbouring inputs, where the instruction would have it take pairs. That
     * reorders the inputs of both operands alike, and so leaves the sum what it is. */
    __device__ void multiply(cursor at)
    {
        uint32_t group = lane / 4, index = warp * 4 + lane % 4;
        bool is_inside = at.slice * SLICE_INPUTS + index * VECTOR_ELEMENTS < job.linear.inputs;
        auto load = [&](line *lines, uint32_t row, uint32_t count) {
            return is_inside && row < count ? vector_of(lines, row, index) : uint4{};
        };
        uint4 input[SCALE];
#pragma unroll
        for (uint32_t j = 0; j < SCALE; j++)
            input[j] = load(input_lines(at), j * MMA_ROWS + group, job.rows);
#pragma unroll
        for (uint32_t i = 0; i < SCALE; i++) {
            uint4 upper = load(weight_lines(at), i * MMA_OUTPUTS + group, OUTPUTS);
            uint4 lower = load(weight_lines(at), i * MMA_OUTPUTS + group + 8, OUTPUTS);
#pragma unroll
            for (uint32_t j = 0; j < SCALE; j++) {
                mma_16x8x16<SLUICE_BF16>(sums[i][j], {upper.x, lower.x, upper.y, lower.y},
                                         input[j].x, input[j].y);
                mma_16x8x16<SLUICE_BF16>(sums[i][j], {upper.z, lower.z, upper.w, lower.w},
                                         input[j].z, input[j].w);
            }
        }
    }

    /* The warps' sums meet in the stage that was multiplied last. */
    __device__ void finish_tile(cursor at)
    {
        using warp_sums = float[ROWS][OUTPUTS];
        static_assert(BLOCK_WARPS * sizeof(warp_sums) <= OUTPUTS * sizeof(line));
        auto *of_warp = reinterpret_cast<warp_sums *>(weight_lines(at));
        block_barrier();
#pragma unroll
        for (uint32_t each = 0; each < SCALE * SCALE * 4; each++) {
            uint32_t i = each / 4 / SCALE, j = each / 4 % SCALE, part = each % 4;
            uint32_t row = j * MMA_ROWS + lane % 4 * 2 + part % 2;
            uint32_t output = i * MMA_OUTPUTS + lane / 4 + part / 2 * 8;
            if (row < job.rows) of_warp[warp][row][output] = sums[i][j][part];
            sums[i][j][part] = 0;
        }
        block_barrier();

        uint32_t row = 2 * threadIdx.x / OUTPUTS, output = 2 * threadIdx.x % OUTPUTS;
        if (row >= job.rows || at.tile * OUTPUTS + output >= job.linear.outputs) return;
        float2 total = {};
#pragma unroll
        for (uint32_t other = 0; other < BLOCK_WARPS; other++) {
            float2 part = *reinterpret_cast<float2 *>(&of_warp[other][row][output]);
            total = make_float2(total.x + part.x, total.y + part.y);
        }
        finish_pair(job, row, at.tile * OUTPUTS + output, total);
    }

    __device__ void run()
    {
        cursor ahead = fill_ring();
        for (cursor at = {0, first_tile, 0}; at.stage < stages; at.advance(args.slices)) {
            if (at.stage + args.early_stages == stages) let_next_kernel_start();
            copy_wait<STAGES - 2>();
            block_barrier();
            copy_weights(ahead);
            copy_input(ahead);
            copy_commit();
            ahead.advance(args.slices);
            multiply(at);
            if (at.slice == args.slices - 1) finish_tile(at);
        }
    }
};

template <uint32_t SCALE>
__global__ void __launch_bounds__(BLOCK_THREADS, 3) kernel(const __grid_constant__ arguments args)
{
    block<SCALE>{args}.run();
}

/* Whether every block has room to normalise all the rows for itself. */
inline bool can_normalize(const product &job)
{
    uint32_t input_lines = job.rows * DIVIDE_UP(job.linear.inputs, SLICE_INPUTS);
    return job.rows <= BLOCK_WARPS && input_lines <= MOST_INPUT_LINES;
}

template <uint32_t SCALE>
void launch_scaled(cuda_device *device, const product &job)
{
    constexpr uint32_t OUTPUTS = block<SCALE>::OUTPUTS;
    arguments args = {};
    args.job = job;
    args.tiles = DIVIDE_UP(job.linear.outputs, OUTPUTS);
    args.tiles_per_block = DIVIDE_UP(args.tiles, device->properties.multiprocessors);
    args.slices = DIVIDE_UP(job.linear.inputs, SLICE_INPUTS);
    args.ring_stages = MIN(block<SCALE>::STAGES, args.tiles_per_block * args.slices);
    args.prefetch_stages =
        (job.follows_attention ? PREFETCH_STAGES_AFTER_ATTENTION : PREFETCH_STAGES) / SCALE;
    args.early_stages = EARLY_STAGES / SCALE;
    uint32_t input_lines = job.rows * (job.norm.residual ? args.slices : args.ring_stages);
    size_t bytes =
        sizeof(block_exchange) + (args.ring_stages * OUTPUTS + input_lines) * sizeof(line);
    queue_kernel<kernel<SCALE>>(device, DIVIDE_UP(args.tiles, args.tiles_per_block), bytes, args);
}

/* A product with a norm must be one that can_normalize(). */
inline void launch(cuda_device *device, const product &job)
{
    static_assert(block<2>::ROWS == MOST_FEW_ROWS);
    if (job.rows <= block<1>::ROWS)
        launch_scaled<1>(device, job);
    else
        launch_scaled<2>(device, job);
}

} // namespace few_rows
