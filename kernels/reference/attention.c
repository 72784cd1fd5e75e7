/* The reference device. It works one row and head at a time, and uses none of the planner's tiles.
 * Like any device it keeps an fp32 state between splits, which is what lets calls be chained. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/dtype.h"
#include "kernels/host/memory.h"
#include "kernels/plan.h"
#include "kernels/reference/backend.h"
#include "kernels/reference/reference.h"

enum { KEY, VALUE };

struct reference_plan {
    struct sluice_plan base;
    uint32_t sequence_count;
    struct sluice_sequence sequences[];
};

struct softmax {
    double maximum, sum;
    double accumulator[SLUICE_MAX_HEAD_SIZE];
};

struct query {
    const struct sluice_sequence *sequence;
    int64_t position;
    uint32_t row, head;
};

/* A page is [kv_head, KEY or VALUE, slot, head_size]. */
static size_t page_index(const struct sluice_kv_format *format, uint32_t head, int kind,
                         uint32_t slot)
{
    return (((size_t)head * 2 + kind) * SLUICE_PAGE_TOKENS + slot) * format->head_size;
}

static size_t page_bytes(const struct sluice_kv_format *format)
{
    return page_index(format, format->kv_heads, KEY, 0) * dtype_bytes(format->dtype);
}

static void write_head(const struct sluice_kv_write *write, uint32_t row, uint32_t head, int kind)
{
    const struct sluice_rows *from = kind == KEY ? &write->keys : &write->values;
    uint32_t slot = write->slots[row];
    char *page = (char *)write->pages.data + slot / SLUICE_PAGE_TOKENS * write->pages.page_stride;
    size_t first = page_index(&write->format, head, kind, slot % SLUICE_PAGE_TOKENS);
    for (uint32_t i = 0; i < write->format.head_size; i++)
        dtype_store(page, write->format.dtype, first + i,
                    dtype_load(from->data, from->dtype, rows_index(from, row, head) + i));
}

static bool write_kv(struct sluice_device *device, const struct sluice_kv_write *write)
{
    (void)device;
    for (uint32_t row = 0; row < write->row_count; row++) {
        for (uint32_t head = 0; head < write->format.kv_heads; head++) {
            write_head(write, row, head, KEY);
            write_head(write, row, head, VALUE);
        }
    }
    return true;
}

static void plan_destroy(struct sluice_plan *plan)
{
    plan_release(plan);
    free(plan);
}

static struct sluice_plan *plan_create(struct sluice_device *device,
                                       const struct sluice_plan_options *options)
{
    static const struct plan_policy policy = {
        .grid = {512, 512, 1}, .decode_rows = 1, .prefill_rows = 1, .shares = 1};
    struct reference_plan *plan =
        host_alloc(device, sizeof *plan + options->max_sequences * sizeof *plan->sequences);
    if (!plan) return NULL;
    if (plan_init(&plan->base, device, options, &policy)) return &plan->base;
    plan_destroy(&plan->base);
    return NULL;
}

static bool plan_set(struct sluice_plan *base, const struct sluice_batch *batch)
{
    struct reference_plan *plan = CONTAINER_OF(base, struct reference_plan, base);
    plan_fill(base, batch);
    plan->sequence_count = batch->sequence_count;
    for (uint32_t i = 0; i < batch->sequence_count; i++)
        plan->sequences[i] = batch->sequences[i];
    return true;
}

/* Adds a term of weight exp(score), and returns the factor for its value. */
static double softmax_add(struct softmax *softmax, double score, uint32_t head_size)
{
    if (score > softmax->maximum) {
        double rescale = exp(softmax->maximum - score);
        softmax->maximum = score;
        softmax->sum *= rescale;
        for (uint32_t i = 0; i < head_size; i++)
            softmax->accumulator[i] *= rescale;
    }
    double weight = exp(score - softmax->maximum);
    softmax->sum += weight;
    return weight;
}

/* Through a volatile, because GCC 12 drops the pair of conversions when it vectorises them. */
static double round_to_float(double value)
{
    volatile float rounded = (float)value;
    return rounded;
}

static void softmax_round(struct softmax *softmax, uint32_t head_size)
{
    softmax->maximum = round_to_float(softmax->maximum);
    softmax->sum = round_to_float(softmax->sum);
    for (uint32_t i = 0; i < head_size; i++)
        softmax->accumulator[i] = round_to_float(softmax->accumulator[i]);
}

static void softmax_finish(struct softmax *softmax, const struct sluice_extent *extent,
                           uint32_t row, uint32_t head, const struct sluice_output *output)
{
    if (output->sinks && output->sinks[head] != -INFINITY)
        softmax_add(softmax, output->sinks[head], extent->head_size);
    for (uint32_t i = 0; i < extent->head_size; i++)
        dtype_store(output->rows.data, output->rows.dtype, rows_index(&output->rows, row, head) + i,
                    softmax->sum == 0 ? 0 : (float)(softmax->accumulator[i] / softmax->sum));
    if (output->lse)
        output->lse[(size_t)row * extent->heads + head] =
            (float)(softmax->maximum + log(softmax->sum));
}

static void softmax_load(struct softmax *softmax, const struct sluice_state *state, size_t index)
{
    softmax->maximum = state->maximum[index];
    softmax->sum = state->sum[index];
    for (uint32_t i = 0; i < state->extent.head_size; i++)
        softmax->accumulator[i] = state->accumulator[index * state->extent.head_size + i];
}

static void softmax_store(const struct softmax *softmax, const struct sluice_state *state,
                          size_t index)
{
    state->maximum[index] = (float)softmax->maximum;
    state->sum[index] = (float)softmax->sum;
    for (uint32_t i = 0; i < state->extent.head_size; i++)
        state->accumulator[index * state->extent.head_size + i] = (float)softmax->accumulator[i];
}

static void add_key(const struct sluice_plan *plan, const struct sluice_input *input,
                    const struct query *query, uint32_t key, struct softmax *softmax)
{
    const struct sluice_kv_format *format = &plan->options.format;
    uint32_t kv_head = query->head / (plan->options.query_heads / format->kv_heads);
    size_t page_number =
        input->tables[(size_t)query->sequence->table_offset + key / SLUICE_PAGE_TOKENS];
    const char *page = (const char *)input->pages.data + page_number * input->pages.page_stride;
    size_t key_index = page_index(format, kv_head, KEY, key % SLUICE_PAGE_TOKENS);
    size_t value_index = page_index(format, kv_head, VALUE, key % SLUICE_PAGE_TOKENS);
    size_t query_index = rows_index(&input->queries, query->row, query->head);

    double score = 0;
    for (uint32_t i = 0; i < format->head_size; i++)
        score += (double)dtype_load(input->queries.data, input->queries.dtype, query_index + i) *
                 dtype_load(page, format->dtype, key_index + i);
    score *= input->scale;
    if (input->softcap > 0) score = input->softcap * tanh(score / input->softcap);
    if (input->alibi_slopes)
        score -= input->alibi_slopes[query->head] * (double)llabs(query->position - key);

    double weight = softmax_add(softmax, score, format->head_size);
    for (uint32_t i = 0; i < format->head_size; i++)
        softmax->accumulator[i] += weight * dtype_load(page, format->dtype, value_index + i);
}

static void add_keys(const struct sluice_plan *plan, const struct sluice_input *input,
                     const struct query *query, struct key_range keys, struct softmax *softmax)
{
    uint32_t end = MIN(keys.end, query->sequence->key_count);
    for (uint32_t key = keys.begin; key < end; key++) {
        if (key >= query->position - plan->reach_left && key <= query->position + plan->reach_right)
            add_key(plan, input, query, key, softmax);
        if (key + 1 == end || key + 1 == split_next(plan->grid, key))
            softmax_round(softmax, plan->options.format.head_size);
    }
}

/* Continues `state` if there is one, and otherwise starts afresh and finishes into `output`. */
static void attend_query(const struct sluice_plan *plan, const struct sluice_input *input,
                         const struct query *query, struct key_range keys,
                         const struct sluice_state *state, const struct sluice_output *output)
{
    struct sluice_extent extent = {plan->row_count, plan->options.query_heads,
                                   plan->options.format.head_size};
    size_t index = (size_t)query->row * extent.heads + query->head;
    struct softmax softmax = {.maximum = -INFINITY};
    if (state) softmax_load(&softmax, state, index);
    add_keys(plan, input, query, keys, &softmax);
    if (state) softmax_store(&softmax, state, index);
    if (output) softmax_finish(&softmax, &extent, query->row, query->head, output);
}

static bool attend_batch(struct sluice_plan *base, const struct sluice_input *input,
                         struct key_range keys, const struct sluice_state *state,
                         const struct sluice_output *output)
{
    const struct reference_plan *plan = CONTAINER_OF(base, struct reference_plan, base);
    struct query query = {0};
    for (uint32_t i = 0; i < plan->sequence_count; i++) {
        query.sequence = &plan->sequences[i];
        for (uint32_t row = 0; row < query.sequence->query_count; row++, query.row++) {
            query.position = (int64_t)query.sequence->first_position + row;
            for (query.head = 0; query.head < base->options.query_heads; query.head++)
                attend_query(base, input, &query, keys, state, output);
        }
    }
    return true;
}

static bool attend(struct sluice_plan *plan, const struct sluice_input *input,
                   const struct sluice_output *output)
{
    return attend_batch(plan, input, (struct key_range){0, SLUICE_MAX_KEYS}, NULL, output);
}

static bool accumulate(struct sluice_plan *plan, const struct sluice_input *input,
                       uint32_t key_begin, uint32_t key_end, const struct sluice_state *state)
{
    return attend_batch(plan, input, (struct key_range){key_begin, key_end}, state, NULL);
}

static bool finish(struct sluice_device *device, const struct sluice_state *state,
                   const struct sluice_output *output)
{
    (void)device;
    for (uint32_t row = 0; row < state->extent.rows; row++) {
        for (uint32_t head = 0; head < state->extent.heads; head++) {
            struct softmax softmax;
            softmax_load(&softmax, state, (size_t)row * state->extent.heads + head);
            softmax_finish(&softmax, &state->extent, row, head, output);
        }
    }
    return true;
}

static void add_part(struct softmax *softmax, const struct sluice_extent *extent,
                     const struct sluice_part *part, uint32_t row, uint32_t head)
{
    double lse = part->lse[(size_t)row * extent->heads + head];
    if (lse == -INFINITY) return;
    double weight = softmax_add(softmax, lse, extent->head_size);
    size_t first = rows_index(&part->rows, row, head);
    for (uint32_t i = 0; i < extent->head_size; i++)
        softmax->accumulator[i] +=
            weight * dtype_load(part->rows.data, part->rows.dtype, first + i);
}

static bool merge(struct sluice_device *device, const struct sluice_extent *extent,
                  const struct sluice_part *parts, uint32_t part_count,
                  const struct sluice_output *output)
{
    (void)device;
    for (uint32_t row = 0; row < extent->rows; row++) {
        for (uint32_t head = 0; head < extent->heads; head++) {
            struct softmax softmax = {.maximum = -INFINITY};
            for (uint32_t i = 0; i < part_count; i++)
                add_part(&softmax, extent, &parts[i], row, head);
            softmax_finish(&softmax, extent, row, head, output);
        }
    }
    return true;
}

static void close_device(struct sluice_device *device)
{
    free(device);
}

struct sluice_device *reference_device_open(struct error *error)
{
    static const struct device_ops ops = {
        HOST_MEMORY_OPS,
        .close = close_device,
        .page_bytes = page_bytes,
        .write_kv = write_kv,
        .plan_create = plan_create,
        .plan_destroy = plan_destroy,
        .plan_set = plan_set,
        .attend = attend,
        .accumulate = accumulate,
        .finish = finish,
        .merge = merge,
        .backend_create = reference_backend_create,
    };
    struct sluice_device *device = malloc(sizeof *device);
    if (device)
        *device = (struct sluice_device){.ops = &ops, .is_host = true, .description = "reference"};
    else
        error_set(error, "out of memory");
    return device;
}
