#include "kernels/cuda/fp8_pages.h"

#include "kernels/cuda/attention.h"
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/step_input.h"

namespace
{

/* The grid is rows by runs of vectors, and a thread takes one vector. */
__global__ void __launch_bounds__(BLOCK_THREADS) narrow(const __grid_constant__ fp8_write write)
{
    begin_short_kernel();
    uint32_t row = blockIdx.x, slot = write.slots[row];
    uint32_t index = blockIdx.y * BLOCK_THREADS + threadIdx.x;
    uint32_t head_vectors = write.head_size / VECTOR_ELEMENTS;
    uint32_t vector = index % head_vectors, head = index / head_vectors / 2;
    page_half half = index / head_vectors % 2 ? PAGE_VALUES : PAGE_KEYS;
    if (slot == PADDING_ROW || head >= write.kv_heads) return;
    const uint16_t *from = page_row(write.from, write.head_size, row, head, half);
    uint16_t *to = page_row(write.to, write.head_size / 2, slot, head, half);
    uint4 pairs = reinterpret_cast<const uint4 *>(from)[vector];
    reinterpret_cast<uint2 *>(to)[vector] = {fp8_word_from_pairs(pairs.x, pairs.y),
                                             fp8_word_from_pairs(pairs.z, pairs.w)};
}

} // namespace

void fp8_write_launch(cuda_device *device, const fp8_write *write)
{
    uint32_t vectors = 2 * write->kv_heads * write->head_size / VECTOR_ELEMENTS;
    queue_kernel<narrow>(device, {write->row_count, DIVIDE_UP(vectors, BLOCK_THREADS)}, 0, *write);
}
