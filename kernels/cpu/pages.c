#include "kernels/cpu/pages.h"

#include "kernels/cpu/device.h"

/* Neighbouring slots share cache lines, so one task takes a page's worth of rows. */
enum { TASK_ROWS = SLUICE_PAGE_TOKENS };

size_t cpu_page_bytes(const struct sluice_kv_format *format)
{
    return (size_t)format->kv_heads * 2 * blocks_for(format->head_size) * sizeof(struct block);
}

static void convert_head(const struct sluice_kv_format *format, const struct sluice_rows *from,
                         uint32_t row, uint32_t head, uint16_t *converted)
{
    enum sluice_dtype dtype = format->dtype;
    struct sluice_rows rows = *from;
    size_t first = rows_index(&rows, row, head), head_size = format->head_size;
    if (dtype == SLUICE_BF16 && rows.dtype == SLUICE_FP32) { /* a model's case, vectorised */
        for (size_t i = 0; i < head_size; i++)
            converted[i] = bf16_from_float(dtype_load(rows.data, SLUICE_FP32, first + i));
        return;
    }
    for (size_t i = 0; i < head_size; i++)
        dtype_store(converted, dtype, i, dtype_load(rows.data, rows.dtype, first + i));
}

static void write_slot(struct block *blocks, enum sluice_dtype dtype, uint32_t head_blocks,
                       uint32_t slot, const uint16_t *key, const uint16_t *value)
{
    for (uint32_t block = 0; block < head_blocks; block++) {
        uint16_t *keys = blocks[block].values, *values = blocks[head_blocks + block].values;
#pragma GCC unroll 32
        for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
            keys[block_index(dtype, i, slot)] = key[block * BLOCK_SIZE + i];
            values[block_index(dtype, slot, i)] = value[block * BLOCK_SIZE + i];
        }
    }
}

void cpu_write_head(const struct sluice_kv_write *write, uint32_t kv_head, uint32_t first_row,
                    uint32_t row_count)
{
    const struct sluice_kv_format *format = &write->format;
    /* What pads a head to whole blocks must be zero. */
    uint16_t key[SLUICE_MAX_HEAD_SIZE] = {0}, value[SLUICE_MAX_HEAD_SIZE] = {0};
    for (uint32_t row = first_row; row < first_row + row_count; row++) {
        uint32_t page = write->slots[row] / SLUICE_PAGE_TOKENS;
        convert_head(format, &write->keys, row, kv_head, key);
        convert_head(format, &write->values, row, kv_head, value);
        write_slot(page_keys(&write->pages, format, page, kv_head), format->dtype,
                   blocks_for(format->head_size), write->slots[row] % SLUICE_PAGE_TOKENS, key,
                   value);
    }
}

static void write_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct sluice_kv_write *write = context;
    uint32_t first_row = task / write->format.kv_heads * TASK_ROWS;
    cpu_write_head(write, task % write->format.kv_heads, first_row,
                   MIN(TASK_ROWS, write->row_count - first_row));
}

bool cpu_write_kv(struct sluice_device *device, const struct sluice_kv_write *write)
{
    uint32_t tasks = DIVIDE_UP(write->row_count, TASK_ROWS) * write->format.kv_heads;
    workers_run(cpu_device_of(device)->workers, tasks, write_task, write);
    return true;
}
