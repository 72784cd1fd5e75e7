/* Writes plain K and V into pages. */
#include "kernels/cuda/attention.h"

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rows.cuh"

namespace
{

constexpr uint32_t THREADS = 256;

/* A block for each row, and in it a warp for each head. */
__global__ void write_kv_kernel(const sluice_kv_write write)
{
    wait_for_earlier_kernels();
    const sluice_kv_format &format = write.format;
    uint32_t row = blockIdx.x, slot = write.slots[row];
    for (uint32_t head = threadIdx.x / WARP_LANES; head < format.kv_heads;
         head += THREADS / WARP_LANES) {
        uint16_t *key = page_row(write.pages, format.head_size, slot, head, PAGE_KEYS);
        uint16_t *value = page_row(write.pages, format.head_size, slot, head, PAGE_VALUES);
        size_t first_key = rows_index(&write.keys, row, head);
        size_t first_value = rows_index(&write.values, row, head);
        for (uint32_t i = threadIdx.x % WARP_LANES; i < page_row_elements(format.head_size);
             i += WARP_LANES) {
            bool is_padding = i >= format.head_size;
            key[i] = is_padding ? 0 : narrow_to(format.dtype, rows_load(write.keys, first_key + i));
            value[i] =
                is_padding ? 0 : narrow_to(format.dtype, rows_load(write.values, first_value + i));
        }
    }
}

} // namespace

size_t cuda_page_bytes(const sluice_kv_format *format)
{
    return (size_t)format->kv_heads * 2 * SLUICE_PAGE_TOKENS *
           page_row_elements(format->head_size) * sizeof(uint16_t);
}

bool cuda_write_kv(sluice_device *device, const sluice_kv_write *write)
{
    return launch<write_kv_kernel>(device, {write->row_count, THREADS}, *write);
}
