/* Writing keys and values into pages, in the layout of block.h. */
#pragma once

#include "kernels/device.h"

size_t cpu_page_bytes(const struct sluice_kv_format *format);
bool cpu_write_kv(struct sluice_device *device, const struct sluice_kv_write *write);

/* The part of a write that is one KV head of some rows, on the calling thread. */
void cpu_write_head(const struct sluice_kv_write *write, uint32_t kv_head, uint32_t first_row,
                    uint32_t row_count);
