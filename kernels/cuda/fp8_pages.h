/* Pages of fp8, for `backend_shape.has_fp8_cache`. Their layout is that of 16-bit pages whose heads
 * are half as long. Products write a step's keys and values as bf16, and one more kernel narrows
 * them, so that no product needs a second version. */
#pragma once

#include "kernels/cuda/device.h"

BEGIN_C

/* Head sizes are multiples of this, so that rows have no padding. */
enum { FP8_HEAD_UNIT = 16 };

struct fp8_write {
    struct sluice_pages from; /* bf16; row i is at slot i */
    struct sluice_pages to;
    const uint32_t *slots; /* [row_count], in `to`; PADDING_ROW for a row to leave out */
    uint32_t row_count, kv_heads, head_size;
};

void fp8_write_launch(struct cuda_device *device, const struct fp8_write *write);

END_C
