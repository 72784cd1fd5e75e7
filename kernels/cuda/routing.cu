#include "kernels/cuda/routing.h"

#include <float.h>

#include "kernels/cuda/product.h"
#include "kernels/cuda/rank_key.cuh"

namespace
{

struct choosing {
    routing routes;
    const step_header *header;
    const float *logits;
};

/* The best expert that ranks below `last`. */
DEVICE_INLINE rank_key next_best(const float *logits, uint32_t count, rank_key last)
{
    rank_key best = 0;
    for (uint32_t i = threadIdx.x % WARP_LANES; i < count; i += WARP_LANES) {
        rank_key key = key_of(fabsf(logits[i]) <= FLT_MAX ? logits[i] : 0, i);
        if (key < last) best = max(best, key);
    }
    return warp_reduce(best, [](rank_key a, rank_key b) { return max(a, b); });
}

/* A warp for each row, and in the end a lane for each rank. */
__global__ void __launch_bounds__(BLOCK_THREADS) choose(const __grid_constant__ choosing job)
{
    const routing &routes = job.routes;
    const expert_shape shape = routes.shape;
    uint32_t row_count = job.header->counts.rows;
    begin_short_kernel();
    uint32_t lane = threadIdx.x % WARP_LANES;
    uint32_t row = blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP_LANES;
    if (row >= row_count) return;
    const float *logits = job.logits + (size_t)row * padded_outputs(shape.count);

    static_assert(MAX_EXPERTS_PER_TOKEN <= WARP_LANES);
    rank_key own = 0, last = UINT64_MAX;
    for (uint32_t rank = 0; rank < shape.per_token; rank++) {
        last = next_best(logits, shape.count, last);
        if (lane == rank) own = last;
    }
    bool has_choice = lane < shape.per_token;
    uint32_t expert = id_of(own), choice = row * shape.per_token + lane;
    uint32_t place = has_choice ? atomic_add(&routes.list_lengths[expert], 1u) : 0;

    float largest = logit_of(shuffle(own, 0));
    float weight = has_choice ? expf(logit_of(own) - largest) : 0;
    float total = shape.softmax_over_all ? 0 : weight;
    for (uint32_t i = lane; i < shape.count; i += WARP_LANES) {
        if (shape.softmax_over_all) total += expf(logits[i] - largest);
        if (!(fabsf(logits[i]) <= FLT_MAX)) total = NAN;
    }
    total = warp_sum(total);
    if (!has_choice) return;
    routes.shares[choice] = fast_divide(weight, total);
    routes.lists[(size_t)expert * routes.list_capacity + place] = choice;
}

struct combining {
    routing routes;
    const step_header *header;
    const float4 *outputs;
    float4 *residual;
    uint32_t row_vectors;
};

/* The grid is rows by runs of vectors. */
__global__ void __launch_bounds__(BLOCK_THREADS) combine(const __grid_constant__ combining job)
{
    const routing &routes = job.routes;
    uint32_t row_count = job.header->counts.rows;
    begin_short_kernel();
    size_t row = blockIdx.x;
    uint32_t index = blockIdx.y * BLOCK_THREADS + threadIdx.x;
    for (uint32_t i = index; row == 0 && i < routes.shape.count; i += gridDim.y * BLOCK_THREADS)
        routes.list_lengths[i] = 0;
    if (row >= row_count || index >= job.row_vectors) return;

    float4 sum = job.residual[row * job.row_vectors + index];
#pragma unroll 4
    for (uint32_t rank = 0; rank < routes.shape.per_token; rank++) {
        size_t choice = row * routes.shape.per_token + rank;
        float share = routes.shares[choice];
        float4 part = job.outputs[choice * job.row_vectors + index];
        sum = {fmaf(share, part.x, sum.x), fmaf(share, part.y, sum.y), fmaf(share, part.z, sum.z),
               fmaf(share, part.w, sum.w)};
    }
    job.residual[row * job.row_vectors + index] = sum;
}

} // namespace

void routing_choose(struct cuda_device *device, const struct routing *routing,
                    const struct step_input *step, const float *logits)
{
    queue_kernel<choose>(device, DIVIDE_UP(step->row_count, BLOCK_WARPS), 0,
                         choosing{*routing, step->header, logits});
}

void routing_combine(struct cuda_device *device, const struct routing *routing,
                     const struct step_input *step, const float *outputs, float *residual,
                     uint32_t width)
{
    combining job = {*routing, step->header, reinterpret_cast<const float4 *>(outputs),
                     reinterpret_cast<float4 *>(residual), width / 4};
    dim3 grid = {step->row_count, DIVIDE_UP(job.row_vectors, BLOCK_THREADS)};
    queue_kernel<combine>(device, grid, 0, job);
}
