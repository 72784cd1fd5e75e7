/* The product of up to MOST_FEW_ROWS rows, which takes as long as reading its weights.
 *
 * A block computes one tile of outputs. It streams the tile's weights through a ring in shared
 * memory, a slice of inputs at a time, and starts to before it waits for the kernel that writes its
 * input. The warps split each slice between them, and their sums meet in a fixed order at the end.
 * With so few warps the loop is bound by the latency of its instructions, so it has no branches and
 * works out no address anew. */
#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/norm.cuh"

namespace few_rows
{

constexpr uint32_t MMA_OUTPUTS = 16, MMA_ROWS = 8, MMA_INPUTS = 16;
constexpr uint32_t SLICE_WEIGHTS = 8192, STAGES = 4;
constexpr uint32_t RESIDENT_BLOCKS = 3;

/* When the next kernel may start. A product that never goes round its ring is all latency, so it
 * lets it in at once. A longer one waits for its last slices: a kernel of one wave would else crowd
 * into the first multiprocessors to have room, and be bound by what those can read. */
constexpr uint32_t LAST_SLICES = 2;

/* A tile is SCALE x SCALE tensor-core tiles, which bounds the input that is read for a weight. */
template <uint32_t SCALE>
struct layout {
    static constexpr uint32_t OUTPUTS = SCALE * MMA_OUTPUTS, ROWS = SCALE * MMA_ROWS;
    static constexpr uint32_t SLICE_INPUTS = SLICE_WEIGHTS / OUTPUTS;
    static constexpr uint32_t WARP_INPUTS = SLICE_INPUTS / BLOCK_WARPS;
    /* A line is one row's share of a slice. Its padding moves the next to other banks. */
    static constexpr uint32_t LINE_VECTORS = SLICE_INPUTS / VECTOR_ELEMENTS;
    static constexpr uint32_t LINE_BYTES = (LINE_VECTORS + 1) * sizeof(uint4);
    static constexpr uint32_t STAGE_BYTES = OUTPUTS * LINE_BYTES;
    static constexpr bool CAN_NORMALIZE = ROWS <= BLOCK_WARPS;
    static constexpr uint32_t WEIGHTS_OFFSET = CAN_NORMALIZE ? sizeof(block_exchange) : 0;
    static_assert(LINEAR_OUTPUT_UNIT % OUTPUTS == 0);

    SHARED_INLINE uint32_t slices(const product &job)
    {
        return DIVIDE_UP(job.linear.inputs, SLICE_INPUTS);
    }

    SHARED_INLINE uint32_t inputs_offset(const product &job)
    {
        return WEIGHTS_OFFSET + MIN(slices(job), STAGES) * STAGE_BYTES;
    }

    /* Normalised rows stay whole. Other input goes round a ring, like the weights. */
    static size_t shared_bytes(const product &job)
    {
        uint32_t input_slices = job.norm.residual ? slices(job) : MIN(slices(job), STAGES);
        return inputs_offset(job) + input_slices * job.rows * LINE_BYTES;
    }
};

/* A thread's part in copying the slices of `count` rows of a matrix into a ring. */
template <typename Layout, uint32_t MOST_LINES>
struct slice_copier {
    static constexpr uint32_t LINES_AT_ONCE = BLOCK_THREADS / Layout::LINE_VECTORS;

    const uint32_t first_line = threadIdx.x / Layout::LINE_VECTORS;
    const uint32_t column = threadIdx.x % Layout::LINE_VECTORS * VECTOR_ELEMENTS;
    const uint32_t width, count;
    const uint16_t *const from;
    char *const to;

    __device__ slice_copier(const uint16_t *matrix, uint32_t inputs, uint32_t rows, char *ring)
        : width(inputs), count(rows), from(matrix + first_line * width),
          to(pin_shared(ring + first_line * Layout::LINE_BYTES + column * sizeof(uint16_t)))
    {
    }

    /* Columns past the end become zeros. */
    __device__ void copy(uint32_t slice, bool is_wanted) const
    {
        uint32_t at = slice * Layout::SLICE_INPUTS + column;
        uint32_t bytes = at < width ? sizeof(uint4) : 0;
        const uint16_t *source = from + (at < width ? at : 0);
        char *target = to + slice % STAGES * count * Layout::LINE_BYTES;
#pragma unroll
        for (uint32_t line = 0; line < MOST_LINES; line += LINES_AT_ONCE)
            if (is_wanted && line + first_line % LINES_AT_ONCE < count)
                copy_async(target + line * Layout::LINE_BYTES, source + line * width, bytes);
    }
};

template <uint32_t SCALE>
struct block {
    using shape = layout<SCALE>;
    static constexpr uint32_t OUTPUTS = shape::OUTPUTS, ROWS = shape::ROWS;
    static constexpr uint32_t LINE_BYTES = shape::LINE_BYTES;

    const product &job;
    const uint32_t lane = threadIdx.x % WARP_LANES, warp = threadIdx.x / WARP_LANES;
    const uint32_t width = job.linear.inputs, slices = shape::slices(job);
    const uint32_t first_output = blockIdx.x * OUTPUTS;
    const bool normalizes = shape::CAN_NORMALIZE && job.norm.residual;

    char *const weights = shared_memory<char>() + shape::WEIGHTS_OFFSET;
    char *const inputs = shared_memory<char>() + shape::inputs_offset(job);
    const slice_copier<shape, OUTPUTS> weight_copier = {
        job.linear.weights + (size_t)first_output * width, width, OUTPUTS, weights};
    const slice_copier<shape, ROWS> input_copier = {job.input, width, job.rows, inputs};

    /* Where the lane points load_matrices(), in the first slice. */
    const char *weight_fragment = nullptr, *input_fragments[SCALE] = {};
    float sums[SCALE][SCALE][4] = {};

    __device__ void find_fragments()
    {
        uint32_t warp_offset = warp * shape::WARP_INPUTS * sizeof(uint16_t);
        weight_fragment =
            pin_shared(weights + lane % 16 * LINE_BYTES + warp_offset + lane / 16 * sizeof(uint4));
#pragma unroll
        for (uint32_t j = 0; j < SCALE; j++) {
            uint32_t row = min(j * MMA_ROWS + lane % 8, job.rows - 1);
            input_fragments[j] =
                pin_shared(inputs + row * LINE_BYTES + warp_offset + lane / 8 * sizeof(uint4));
        }
    }

    __device__ uint4 &normalized(uint32_t row, uint32_t index) const
    {
        char *line = inputs + (index / shape::LINE_VECTORS * job.rows + row) * LINE_BYTES;
        return reinterpret_cast<uint4 *>(line)[index % shape::LINE_VECTORS];
    }

    __device__ void normalize_input() const
    {
        auto store = [&](uint32_t row, uint32_t index, uint4 vector) {
            normalized(row, index) = vector;
        };
        uint32_t padded_end = warp < job.rows ? slices * shape::LINE_VECTORS : 0;
        for (uint32_t i = width / VECTOR_ELEMENTS + lane; i < padded_end; i += WARP_LANES)
            store(warp, i, {});
        normalize_rows(job.norm, width, 0, job.rows, store);
    }

    __device__ void keep_input() const
    {
        uint32_t vectors = width / VECTOR_ELEMENTS;
        for (uint32_t i = threadIdx.x; i < job.rows * vectors; i += BLOCK_THREADS)
            reinterpret_cast<uint4 *>(job.input)[i] = normalized(i / vectors, i % vectors);
    }

    __device__ void fill_ring()
    {
#pragma unroll
        for (uint32_t slice = 0; slice < STAGES - 1; slice++)
            weight_copier.copy(slice, slice < slices);
        if (slices <= STAGES || job.precedes_many_blocks) let_next_kernel_start();

        if (normalizes)
            normalize_input();
        else
            wait_for_earlier_kernels();
#pragma unroll
        for (uint32_t slice = 0; slice < STAGES - 1; slice++) {
            input_copier.copy(slice, !normalizes && slice < slices);
            copy_commit();
        }
        find_fragments();
    }

    __device__ void multiply(uint32_t slice)
    {
        constexpr uint32_t STEPS = shape::WARP_INPUTS / MMA_INPUTS;
        constexpr uint32_t STEP_BYTES = MMA_INPUTS * sizeof(uint16_t);
        const char *stage = weight_fragment + slice % STAGES * shape::STAGE_BYTES;
        uint32_t input_offset = (normalizes ? slice : slice % STAGES) * job.rows * LINE_BYTES;
        uint32_t a[STEPS][SCALE][4], b[STEPS / 2][SCALE][4];
#pragma unroll
        for (uint32_t each = 0; each < STEPS * SCALE; each++) {
            uint32_t step = each / SCALE, i = each % SCALE, offset = step * STEP_BYTES;
            load_matrices(a[step][i], stage + i * MMA_OUTPUTS * LINE_BYTES + offset);
            if (step % 2 == 0)
                load_matrices(b[step / 2][i], input_fragments[i] + input_offset + offset);
        }
#pragma unroll
        for (uint32_t each = 0; each < STEPS * SCALE * SCALE; each++) {
            uint32_t step = each / SCALE / SCALE, i = each / SCALE % SCALE, j = each % SCALE;
            const uint32_t *pairs = &b[step / 2][j][step % 2 * 2];
            mma_16x8x16<SLUICE_BF16>(sums[i][j], a[step][i], pairs[0], pairs[1]);
        }
    }

    /* Returns the pair of the thread's number in the tile's [row, output]. */
    __device__ float2 add_up_warps() const
    {
        using warp_sums = float[ROWS][OUTPUTS];
        static_assert(BLOCK_WARPS * sizeof(warp_sums) <= shape::STAGE_BYTES);
        auto *of_warp = reinterpret_cast<warp_sums *>(weights);
        block_barrier();
#pragma unroll
        for (uint32_t each = 0; each < SCALE * SCALE * 4; each++) {
            uint32_t i = each / 4 / SCALE, j = each / 4 % SCALE, part = each % 4;
            uint32_t row = j * MMA_ROWS + lane % 4 * 2 + part % 2;
            uint32_t output = i * MMA_OUTPUTS + lane / 4 + part / 2 * 8;
            if (row < job.rows) of_warp[warp][row][output] = sums[i][j][part];
        }
        block_barrier();

        float2 total = {};
        if (2 * threadIdx.x >= job.rows * OUTPUTS) return total;
#pragma unroll
        for (uint32_t other = 0; other < BLOCK_WARPS; other++) {
            float2 part = reinterpret_cast<const float2 *>(of_warp[other])[threadIdx.x];
            total = make_float2(total.x + part.x, total.y + part.y);
        }
        return total;
    }

    __device__ void run()
    {
        fill_ring();
        pair_target target =
            find_target(job, 2 * threadIdx.x / OUTPUTS, first_output + 2 * threadIdx.x % OUTPUTS);
#pragma unroll 1
        for (uint32_t slice = 0; slice < slices; slice++) {
            if (slice + LAST_SLICES == slices) let_next_kernel_start();
            uint32_t ahead = slice + STAGES - 1;
            copy_wait<STAGES - 2>();
            block_barrier();
            weight_copier.copy(ahead, ahead < slices);
            input_copier.copy(ahead, !normalizes && ahead < slices);
            copy_commit();
            multiply(slice);
        }
        finish_pair(job.epilogue, target, add_up_warps());
        if (normalizes && job.keeps_input && blockIdx.x == 0) keep_input();
    }
};

template <uint32_t SCALE>
__global__ void __launch_bounds__(BLOCK_THREADS, RESIDENT_BLOCKS)
    kernel(const __grid_constant__ product job)
{
    block<SCALE>{job}.run();
}

/* Whether it is quick for every block to normalise all the rows for itself. */
inline bool can_normalize(const product &job)
{
    return job.rows <= layout<1>::ROWS &&
           job.linear.inputs / VECTOR_ELEMENTS <= NORM_HELD_VECTORS * norm_team_threads(job.rows);
}

template <uint32_t SCALE>
void launch_scaled(cuda_device *device, const product &job)
{
    using shape = layout<SCALE>;
    const gpu_properties &card = device->properties;
    uint32_t tiles = DIVIDE_UP(job.linear.outputs, shape::OUTPUTS);
    size_t bytes = shape::shared_bytes(job);
    /* Over half of the shared memory keeps two long blocks off one multiprocessor. */
    if (tiles <= card.multiprocessors && shape::slices(job) > STAGES)
        bytes = MAX(bytes, card.block_shared_bytes / 2 + 1024);
    queue_kernel<kernel<SCALE>>(device, tiles, bytes, job);
}

/* A product with a norm must be one that can_normalize(). */
inline void launch(cuda_device *device, const product &job)
{
    static_assert(layout<2>::ROWS == MOST_FEW_ROWS);
    if (job.rows <= layout<1>::ROWS)
        launch_scaled<1>(device, job);
    else
        launch_scaled<2>(device, job);
}

} // namespace few_rows
