/* Attention on CUDA: the entries of `device_ops`, and the layout of a page.
 *
 * For CUDA graphs: while no sequence of a plan's batch has more than one query, the launches of
 * cuda_attend() depend on nothing in the batch but cuda_plan_shares(), since the kernel reads its
 * work from device memory. Capture it with such a batch of at least one row. Then call
 * cuda_plan_set(), outside the graph, before each replay. It reads and writes the batch's own rows
 * and no others. */
#pragma once

#include "kernels/device.h"

BEGIN_C

/* A page is [kv_head][keys, values][SLUICE_PAGE_TOKENS][page_row_elements()] 16-bit elements. */
enum page_half { PAGE_KEYS, PAGE_VALUES };

/* Rows start on 16 bytes. A writer fills their padding with zeros. */
SHARED_INLINE uint32_t page_row_elements(uint32_t head_size)
{
    return ROUND_UP(head_size, 8);
}

/* The `head_size` elements at `slot`, which is page * SLUICE_PAGE_TOKENS + offset. */
SHARED_INLINE uint16_t *page_row(struct sluice_pages pages, uint32_t head_size, uint32_t slot,
                                 uint32_t kv_head, enum page_half half)
{
    char *page = (char *)pages.data + (size_t)(slot / SLUICE_PAGE_TOKENS) * pages.page_stride;
    size_t row = ((size_t)kv_head * 2 + half) * SLUICE_PAGE_TOKENS + slot % SLUICE_PAGE_TOKENS;
    return (uint16_t *)page + row * page_row_elements(head_size);
}

size_t cuda_page_bytes(const struct sluice_kv_format *format);
bool cuda_write_kv(struct sluice_device *device, const struct sluice_kv_write *write);

/* 64 MiB of `scratch_bytes` is enough to keep a large GPU busy. */
struct sluice_plan *cuda_plan_create(struct sluice_device *device,
                                     const struct sluice_plan_options *options);
void cuda_plan_destroy(struct sluice_plan *plan);
/* Queues one copy from pinned memory, behind the calls that use the batch before. It waits only if
 * the copy of three calls ago is still queued, so two steps in flight never make it wait. */
bool cuda_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch);

/* Whether the batch has keys that rows share, which take a launch of their own. */
bool cuda_plan_shares(const struct sluice_plan *plan);

/* Fastest for queries and outputs of the pages' type, in rows that start on 16 bytes. */
bool cuda_attend(struct sluice_plan *plan, const struct sluice_input *input,
                 const struct sluice_output *output);
/* The same over the pages of fp8_pages.h, for a plan of bf16. */
bool cuda_attend_fp8(struct sluice_plan *plan, const struct sluice_input *input,
                     const struct sluice_output *output);
bool cuda_state_reset(struct sluice_device *device, const struct sluice_state *state);
bool cuda_accumulate(struct sluice_plan *plan, const struct sluice_input *input, uint32_t key_begin,
                     uint32_t key_end, const struct sluice_state *state);
bool cuda_finish(struct sluice_device *device, const struct sluice_state *state,
                 const struct sluice_output *output);
bool cuda_merge(struct sluice_device *device, const struct sluice_extent *extent,
                const struct sluice_part *parts, uint32_t part_count,
                const struct sluice_output *output);

END_C
