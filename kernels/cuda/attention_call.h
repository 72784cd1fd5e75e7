/* What a plan hands to the attention kernels. */
#pragma once

#include "kernels/plan.h"

BEGIN_C

/* The kernels are built for heads of 64, 128, 256 and 512, and pad the others with zeros. */
static inline uint32_t padded_head_size(uint32_t head_size)
{
    return head_size <= 64 ? 64 : head_size <= 128 ? 128 : head_size <= 256 ? 256 : 512;
}

/* A block takes the query heads of one KV head as the rows of a matrix, one row of the batch after
 * another. These are the numbers of such packed rows in a block. */
#define DECODE_BLOCK_ROWS(head_size, group_size)                                                   \
    ((head_size) <= 128 && (group_size) <= 8 ? 8u : 16u)
#define SHARED_BLOCK_ROWS(head_size) ((head_size) <= 64 ? 32u : 16u)
#define PREFILL_BLOCK_ROWS(head_size) ((head_size) <= 128 ? 128u : 64u)

/* The accumulators of a wider head do not fit a warp's registers, so the decode kernel, which
 * divides a head among warps, takes its prefill too. */
#define PREFILL_MOST_HEAD_SIZE 256u

/* A `plan_work` and its tile, in one read. */
struct attention_work {
    struct plan_tile tile;
    struct plan_work piece;
};

/* All that changes with the batch, for one launch of the decode kernel. In device memory. */
struct attention_batch {
    struct split_grid grid;
    uint32_t reach_left, reach_right;
    uint32_t first_work, work_count;
};

/* Device memory for the decode kernel. Its counters are 0 between launches. */
struct attention_scratch {
    float *accumulators; /* [partial row, query head, padded_head_size()] */
    float *totals;       /* [partial row, query head, (maximum, sum)] */
    uint32_t *arrivals;  /* [tile, block of the tile]: pieces that have written their partial */
    uint32_t *tickets;   /* [1]: blocks' requests for more work */
};

/* A GPU has no instruction to divide integers. This is exact while dividend * value < 2^32. */
struct divisor {
    uint32_t value;
    uint64_t multiplier;
};

static inline struct divisor divisor_of(uint32_t value)
{
    struct divisor divisor = {value, DIVIDE_UP((uint64_t)1 << 32, value)};
    return divisor;
}

SHARED_INLINE uint32_t divide(uint32_t dividend, struct divisor divisor)
{
    return (uint32_t)(dividend * divisor.multiplier >> 32);
}

struct attention_call {
    const struct attention_batch *batch;
    const struct attention_work *work;
    const struct plan_member *members; /* only in the launch for shared tiles */
    struct attention_scratch scratch;
    struct sluice_kv_format format;
    uint32_t page_row_bytes;
    uint32_t query_heads;
    struct divisor group_size;
    /* Each piece of work takes this many blocks for each KV head, and for all of them. */
    struct divisor blocks_per_head;
    uint32_t blocks_per_work;
    struct sluice_input input;
    /* A call either finishes into `output`, or adds `keys` to a state, whose accumulator is then
     * `output.rows`. */
    struct sluice_output output;
    bool accumulates;
    bool has_fp8_pages; /* they are widened to the format's type, which is bf16 */
    struct key_range keys;
    float *state_maximum, *state_sum;
};

/* How many blocks the decode kernel keeps running on a multiprocessor. */
#define DECODE_RESIDENT_BLOCKS(head_size, rows) ((head_size) * (rows) <= 1024 ? 3u : 2u)

bool launch_decode(struct sluice_device *device, const struct attention_call *call,
                   uint32_t block_count);
bool launch_prefill(struct sluice_device *device, const struct attention_call *call,
                    uint32_t block_count);

END_C
