#include "kernels/cuda/expert_pack.h"

#include "kernels/cuda/expert_formats.cuh"

namespace
{

struct packing {
    experts matrix;
    plain_experts plain;
};

/* A warp packs a strip, and a lane its own operands. The grid is runs of strips by experts. */
struct packer {
    const packing &job;
    const uint32_t inputs = job.matrix.inputs, lane = threadIdx.x % WARP_LANES;
    const uint32_t strip = blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP_LANES;
    const uint32_t output = strip * STRIP_OUTPUTS + lane / 4 * 2; /* and the next */
    const size_t row = (size_t)blockIdx.y * job.matrix.outputs + output;

    __device__ bool is_inside(uint32_t input) const
    {
        return output < job.matrix.outputs && input < inputs;
    }

    /* The two weights of one pair of an operand, which are one `Pair` of the plain matrix. */
    template <typename Pair>
    __device__ uint32_t read(uint32_t step, uint32_t pair) const
    {
        uint32_t input = step * STEP_INPUTS + pair / 2 * 8 + lane % 4 * 2;
        const auto *pairs = static_cast<const Pair *>(job.plain.data);
        return is_inside(input) ? pairs[((row + pair % 2) * inputs + input) / 2] : 0;
    }

    __device__ uint32_t scale(uint32_t neighbour, uint32_t group) const
    {
        if (!is_inside(group * MXFP4_GROUP)) return 0;
        return job.plain.mxfp4_scales[(row + neighbour) * (inputs / MXFP4_GROUP) + group];
    }

    __device__ void pack(bf16_chunk *chunks, uint32_t count) const
    {
        for (uint32_t step = 0; step < count * GROUP_STEPS; step++)
            chunks[step / GROUP_STEPS].operands[step % GROUP_STEPS][lane] = {
                read<uint32_t>(step, 0), read<uint32_t>(step, 1), read<uint32_t>(step, 2),
                read<uint32_t>(step, 3)};
    }

    __device__ uint32_t mxfp4_word(uint32_t step) const
    {
        uint32_t word = 0;
#pragma unroll
        for (uint32_t pair = 0; pair < 4; pair++)
            word |= mxfp4_chunk::pack_codes(read<uint8_t>(step, pair), pair);
        return word;
    }

    __device__ void pack(mxfp4_chunk *chunks, uint32_t count) const
    {
        constexpr uint32_t GROUPS = mxfp4_chunk::GROUPS;
        uint32_t largest[2] = {};
        for (uint32_t group = 0; group < count * GROUPS; group++)
            for (uint32_t neighbour = 0; neighbour < 2; neighbour++)
                largest[neighbour] = max(largest[neighbour], scale(neighbour, group));
        if (lane % 4 == 0 && is_inside(0))
            *reinterpret_cast<float2 *>(job.matrix.factors + row) =
                make_float2(mxfp4_chunk::factor(largest[0]), mxfp4_chunk::factor(largest[1]));

        for (uint32_t i = 0; i < count; i++) {
            uint32_t step = i * GROUPS * GROUP_STEPS, exponents = 0;
            chunks[i].codes[lane] = {mxfp4_word(step), mxfp4_word(step + 1), mxfp4_word(step + 2),
                                     mxfp4_word(step + 3)};
#pragma unroll
            for (uint32_t byte = 0; byte < 2 * GROUPS; byte++) {
                uint32_t own = scale(byte % 2, i * GROUPS + byte / 2);
                exponents |= mxfp4_chunk::exponent(own, largest[byte % 2]) << 8 * byte;
            }
            if (lane % 4 == 0) chunks[i].exponents[lane / 4] = exponents;
        }
    }
};

template <typename Chunk>
__global__ void __launch_bounds__(BLOCK_THREADS) pack_strips(const __grid_constant__ packing job)
{
    wait_for_earlier_kernels();
    const packer own{job};
    uint32_t strips = expert_strips(&job.matrix), count = strip_chunks<Chunk>(job.matrix);
    if (own.strip >= strips) return;
    size_t first = ((size_t)blockIdx.y * strips + own.strip) * count;
    own.pack(static_cast<Chunk *>(job.matrix.chunks) + first, count);
}

} // namespace

size_t expert_chunk_bytes(const struct experts *experts)
{
    size_t strip_bytes = experts->factors
                             ? strip_chunks<mxfp4_chunk>(*experts) * sizeof(mxfp4_chunk)
                             : strip_chunks<bf16_chunk>(*experts) * sizeof(bf16_chunk);
    return strip_bytes * expert_strips(experts) * experts->count;
}

void expert_pack_launch(struct cuda_device *device, const struct experts *experts,
                        struct plain_experts plain)
{
    dim3 grid = {DIVIDE_UP(expert_strips(experts), BLOCK_WARPS), experts->count};
    if (experts->factors)
        queue_kernel<pack_strips<mxfp4_chunk>>(device, grid, 0, packing{*experts, plain});
    else
        queue_kernel<pack_strips<bf16_chunk>>(device, grid, 0, packing{*experts, plain});
}
