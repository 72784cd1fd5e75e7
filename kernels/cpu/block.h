/* The right-hand side of every product on the CPU, be it weights, keys or values, is stored in
 * square blocks. Outputs lie across the vector lanes, so each is summed over the depth in one
 * order however many rows the left-hand side has. */
#pragma once

#include <stdalign.h>

#include "kernels/dtype.h"

enum {
    BLOCK_SIZE = 32,
    STRIPS = 4, /* in a block, each of STRIP_DEPTH depths */
    STRIP_DEPTH = BLOCK_SIZE / STRIPS,
};

_Static_assert(BLOCK_SIZE == SLUICE_PAGE_TOKENS, "a page's keys are the columns of a block");

struct strip {
    alignas(64) uint16_t values[STRIP_DEPTH * BLOCK_SIZE];
};

struct block {
    alignas(64) uint16_t values[BLOCK_SIZE * BLOCK_SIZE];
};

/* In bf16 two depths share a 32-bit lane, which is what vdpbf16ps takes. */
static inline size_t block_index(enum sluice_dtype dtype, size_t depth, size_t column)
{
    if (dtype == SLUICE_FP16) return depth * BLOCK_SIZE + column;
    return (depth / 2 * BLOCK_SIZE + column) * 2 + depth % 2;
}

static inline uint32_t blocks_for(uint32_t width)
{
    return DIVIDE_UP(width, BLOCK_SIZE);
}

/* A page holds, for each KV head, its keys and then its values, each in blocks_for(head_size)
 * blocks. Keys have the page's slots as columns, and values have them as depth. */
static inline struct block *page_keys(const struct sluice_pages *pages,
                                      const struct sluice_kv_format *format, size_t page,
                                      size_t kv_head)
{
    struct block *first = (struct block *)((char *)pages->data + page * pages->page_stride);
    return first + kv_head * 2 * blocks_for(format->head_size);
}
