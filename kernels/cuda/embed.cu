#include "kernels/cuda/embed.h"

#include "kernels/cuda/block.cuh"

namespace
{

DEVICE_INLINE void count_token(const slots &slots, uint32_t slot, uint32_t token, token_role role)
{
    uint32_t *count = slot_token_counts(&slots, slot) + token;
    if (role == TOKEN_IN_PROMPT) atomic_max(count, 1u);
    if (role == TOKEN_IN_REPLY) atomic_add(count, uint32_t{COUNT_IN_REPLY});
}

DEVICE_INLINE void find_turns(const embedding &job, uint32_t kind, uint32_t position)
{
    const rope_table rope = job.rope[kind];
    auto *turns = reinterpret_cast<float2 *>(job.turns[kind] + (size_t)blockIdx.x * job.head_size);
    for (uint32_t i = threadIdx.x; rope.frequencies && i < job.head_size / 2; i += BLOCK_THREADS) {
        float sine, cosine;
        sincosf((float)position * rope.frequencies[i], &sine, &cosine);
        turns[i] = make_float2(cosine * rope.scale, sine * rope.scale);
    }
}

/* The whole grid shares what belongs to no row. */
DEVICE_INLINE void update_slots(const embedding &job, step_counts counts)
{
    uint32_t first = blockIdx.x * BLOCK_THREADS + threadIdx.x, stride = gridDim.x * BLOCK_THREADS;
    const page_update *updates = step_page_updates(&job.step);
    const skipped_token *skipped = step_skipped_tokens(&job.step);
    for (uint32_t i = first; i < counts.page_updates; i += stride) {
        const page_update update = updates[i];
        block_table(job.slots.tables, update.table, update.slot)[update.index] = update.page;
    }
    for (uint32_t i = first; i < counts.skipped_tokens; i += stride)
        count_token(job.slots, skipped[i].slot, skipped[i].token, skipped[i].role);
}

/* A block for each row. */
__global__ void __launch_bounds__(BLOCK_THREADS) embed_rows(const __grid_constant__ embedding job)
{
    begin_short_kernel();
    size_t index = blockIdx.x;
    const step_counts counts = job.step.header->counts;
    const row_input row = job.step.rows[index];
    uint32_t token = row.token == TOKEN_LAST_SAMPLED ? job.slots.last_sampled[row.slot] : row.token;

    size_t pairs = job.table.inputs / 2;
    const auto *from = reinterpret_cast<const uint32_t *>(job.table.weights) + token * pairs;
    auto *to = reinterpret_cast<float2 *>(job.residual) + index * pairs;
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < pairs; i += BLOCK_THREADS) {
        float2 pair = unpack_pair<SLUICE_BF16>(from[i]);
        to[i] = make_float2(pair.x * job.scale, pair.y * job.scale);
    }

    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        find_turns(job, kind, row.position);
    if (threadIdx.x == BLOCK_THREADS - 1) count_token(job.slots, row.slot, token, row.role);
    update_slots(job, counts);
}

} // namespace

void embed_launch(struct cuda_device *device, const struct embedding *embedding)
{
    queue_kernel<embed_rows>(device, embedding->step.row_count, 0, *embedding);
}
