/* The public attention calls: each validates its arguments and hands them to the device. */
#include "sluice/attention.h"

#include <math.h>

#include "kernels/dtype.h"
#include "kernels/plan.h"

enum {
    PAGE_ALIGNMENT = 64,
    MOST_HEADS = 1 << 12,
    MOST_ROWS = 1 << 24,
};

static bool check_head_size(uint32_t head_size, struct error *error)
{
    if (head_size >= 1 && head_size <= SLUICE_MAX_HEAD_SIZE) return true;
    return FAIL(error, "head_size %u is not from 1 to %u", head_size, SLUICE_MAX_HEAD_SIZE);
}

static bool check_heads(const char *name, uint32_t heads, struct error *error)
{
    if (heads >= 1 && heads <= MOST_HEADS) return true;
    return FAIL(error, "%s %u is not from 1 to %d", name, heads, MOST_HEADS);
}

static bool check_format(const struct sluice_kv_format *format, struct error *error)
{
    if (format->dtype != SLUICE_BF16 && format->dtype != SLUICE_FP16)
        return FAIL(error, "pages must hold SLUICE_BF16 or SLUICE_FP16");
    return check_heads("kv_heads", format->kv_heads, error) &&
           check_head_size(format->head_size, error);
}

static bool check_rows(const char *name, const struct sluice_rows *rows, struct error *error)
{
    if ((unsigned)rows->dtype > SLUICE_FP32) return FAIL(error, "%s: unknown dtype", name);
    if (!rows->data || (uintptr_t)rows->data % dtype_bytes(rows->dtype))
        return FAIL(error, "%s: data is NULL or not aligned to an element", name);
    return true;
}

static bool check_pages(struct sluice_device *device, const struct sluice_kv_format *format,
                        const struct sluice_pages *pages)
{
    size_t page_bytes = device->ops->page_bytes(format);
    if (!pages->data || (uintptr_t)pages->data % PAGE_ALIGNMENT)
        return FAIL(&device->error, "pages: data is NULL or not aligned to %d", PAGE_ALIGNMENT);
    if (pages->page_stride < page_bytes || pages->page_stride % PAGE_ALIGNMENT)
        return FAIL(&device->error, "page_stride %zu is not a multiple of %d of at least %zu",
                    pages->page_stride, PAGE_ALIGNMENT, page_bytes);
    return true;
}

static bool check_input(struct sluice_plan *plan, const struct sluice_input *input)
{
    struct error *error = &plan->device->error;
    if (!input->tables) return FAIL(error, "tables is NULL");
    if (!isfinite(input->scale)) return FAIL(error, "scale is not finite");
    if (!isfinite(input->softcap) || input->softcap < 0)
        return FAIL(error, "softcap is negative or not finite");
    return check_rows("queries", &input->queries, error) &&
           check_pages(plan->device, &plan->options.format, &input->pages);
}

static bool check_extent(const struct sluice_extent *extent, struct error *error)
{
    if (extent->rows > MOST_ROWS) return FAIL(error, "more than %d rows", MOST_ROWS);
    return check_heads("heads", extent->heads, error) && check_head_size(extent->head_size, error);
}

static bool check_state(const struct sluice_state *state, struct error *error)
{
    if (!state->accumulator || !state->maximum || !state->sum)
        return FAIL(error, "state: accumulator, maximum or sum is NULL");
    return check_extent(&state->extent, error);
}

static bool check_batch(const struct sluice_plan *plan, const struct sluice_batch *batch)
{
    struct error *error = &plan->device->error;
    if (batch->sequence_count > plan->options.max_sequences)
        return FAIL(error, "%u sequences are more than max_sequences", batch->sequence_count);
    uint64_t rows = 0;
    for (uint32_t i = 0; i < batch->sequence_count; i++) {
        const struct sluice_sequence *sequence = &batch->sequences[i];
        int64_t first = sequence->first_position, limit = SLUICE_MAX_KEYS;
        if (sequence->key_count > limit || first < -limit || first + sequence->query_count > limit)
            return FAIL(error, "sequence %u has positions beyond SLUICE_MAX_KEYS", i);
        rows += sequence->query_count;
    }
    if (rows > plan->options.max_rows) return FAIL(error, "the batch has more than max_rows rows");
    return true;
}

size_t sluice_page_bytes(struct sluice_device *device, const struct sluice_kv_format *format)
{
    return check_format(format, &device->error) ? device->ops->page_bytes(format) : 0;
}

bool sluice_write_kv(struct sluice_device *device, const struct sluice_kv_write *write)
{
    if (write->row_count == 0) return true;
    if (!write->slots) return FAIL(&device->error, "slots is NULL");
    if (write->row_count > MOST_ROWS) return FAIL(&device->error, "more than %d rows", MOST_ROWS);
    return check_format(&write->format, &device->error) &&
           check_pages(device, &write->format, &write->pages) &&
           check_rows("keys", &write->keys, &device->error) &&
           check_rows("values", &write->values, &device->error) &&
           device->ops->write_kv(device, write);
}

static bool check_plan_options(const struct sluice_plan_options *options, struct error *error)
{
    if (!check_format(&options->format, error) ||
        !check_heads("query_heads", options->query_heads, error))
        return false;
    if (options->query_heads % options->format.kv_heads)
        return FAIL(error, "query_heads is not a multiple of kv_heads");
    if (MIN(options->max_sequences, options->max_rows) < 1 ||
        MAX(options->max_sequences, options->max_rows) > MOST_ROWS)
        return FAIL(error, "max_sequences and max_rows must be from 1 to %d", MOST_ROWS);
    return true;
}

struct sluice_plan *sluice_plan_create(struct sluice_device *device,
                                       const struct sluice_plan_options *options)
{
    if (!check_plan_options(options, &device->error)) return NULL;
    return device->ops->plan_create(device, options);
}

void sluice_plan_destroy(struct sluice_plan *plan)
{
    if (plan) plan->device->ops->plan_destroy(plan);
}

bool sluice_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch)
{
    return check_batch(plan, batch) && plan->device->ops->plan_set(plan, batch);
}

uint32_t sluice_plan_next_split(const struct sluice_plan *plan, uint32_t position)
{
    return split_next(plan->grid, MIN(position, SLUICE_MAX_KEYS));
}

bool sluice_attend(struct sluice_plan *plan, const struct sluice_input *input,
                   const struct sluice_output *output)
{
    if (plan->row_count == 0) return true;
    return check_input(plan, input) && check_rows("output", &output->rows, &plan->device->error) &&
           plan->device->ops->attend(plan, input, output);
}

bool sluice_state_reset(struct sluice_device *device, const struct sluice_state *state)
{
    if (state->extent.rows == 0) return true;
    return check_state(state, &device->error) && device->ops->state_reset(device, state);
}

bool sluice_accumulate(struct sluice_plan *plan, const struct sluice_input *input,
                       uint32_t key_begin, uint32_t key_end, const struct sluice_state *state)
{
    struct error *error = &plan->device->error;
    if (state->extent.rows != plan->row_count || state->extent.heads != plan->options.query_heads ||
        state->extent.head_size != plan->options.format.head_size)
        return FAIL(error, "the state's extent is not that of the plan's batch");
    if (key_begin > key_end) return FAIL(error, "key_begin is after key_end");
    if (plan->row_count == 0) return true;
    return check_input(plan, input) && check_state(state, error) &&
           plan->device->ops->accumulate(plan, input, key_begin, key_end, state);
}

bool sluice_finish(struct sluice_device *device, const struct sluice_state *state,
                   const struct sluice_output *output)
{
    if (state->extent.rows == 0) return true;
    return check_state(state, &device->error) &&
           check_rows("output", &output->rows, &device->error) &&
           device->ops->finish(device, state, output);
}

bool sluice_merge(struct sluice_device *device, const struct sluice_extent *extent,
                  const struct sluice_part *parts, uint32_t part_count,
                  const struct sluice_output *output)
{
    struct error *error = &device->error;
    if (extent->rows == 0) return true;
    if (part_count > SLUICE_MAX_MERGE_PARTS)
        return FAIL(error, "more than %u parts", SLUICE_MAX_MERGE_PARTS);
    for (uint32_t i = 0; i < part_count; i++) {
        if (!parts[i].lse) return FAIL(error, "part %u has no LSE", i);
        if (!check_rows("part", &parts[i].rows, error)) return false;
    }
    return check_extent(extent, error) && check_rows("output", &output->rows, error) &&
           device->ops->merge(device, extent, parts, part_count, output);
}
