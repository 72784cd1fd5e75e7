#include "kernels/cuda/embed.h"

#include "kernels/cuda/block.cuh"

namespace
{

DEVICE_INLINE void count_token(const slots &slots, const row_input &row, uint32_t token)
{
    uint32_t *count = slot_token_counts(&slots, row.slot) + token;
    if (row.role == TOKEN_IN_PROMPT) atomic_max(count, 1u);
    if (row.role == TOKEN_IN_REPLY) atomic_add(count, uint32_t{COUNT_IN_REPLY});
}

/* A block for each row. */
__global__ void __launch_bounds__(BLOCK_THREADS) embed_rows(const embedding job)
{
    begin_short_kernel();
    size_t index = blockIdx.x;
    const row_input row = job.step.rows[index];
    uint32_t token = row.token == TOKEN_LAST_SAMPLED ? job.slots.last_sampled[row.slot] : row.token;

    size_t pairs = job.table.inputs / 2;
    const auto *from = reinterpret_cast<const uint32_t *>(job.table.weights) + token * pairs;
    auto *to = reinterpret_cast<float2 *>(job.residual) + index * pairs;
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < pairs; i += BLOCK_THREADS)
        to[i] = unpack_pair<SLUICE_BF16>(from[i]);

    for (uint32_t i = threadIdx.x; i < job.head_size / 2; i += BLOCK_THREADS) {
        float *turn = job.turns + index * job.head_size + 2 * i;
        sincosf((float)row.position * job.rope_frequencies[i], &turn[1], &turn[0]);
    }

    if (threadIdx.x != BLOCK_THREADS - 1) return;
    count_token(job.slots, row, token);
    if (index < job.step.header->page_update_count) {
        const page_update update = job.step.page_updates[index];
        *block_table_entry(job.slots.tables, update.slot, update.index) = update.page;
    }
}

} // namespace

void embed_launch(struct cuda_device *device, const struct embedding *embedding)
{
    queue_kernel<embed_rows>(device, embedding->step.row_count, 0, *embedding);
}
