/* Finishing a chained state and merging finished outputs: one task for each row. */
#include "kernels/cpu/attention.h"
#include "kernels/cpu/device.h"

struct job {
    const struct sluice_extent *extent;
    const struct sluice_output *output;
    const struct sluice_state *state; /* to finish */
    const struct sluice_part *parts;  /* to merge */
    uint32_t part_count;
};

static void finish_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct sluice_state *state = job->state;
    for (uint32_t head = 0; head < job->extent->heads; head++) {
        size_t index = (size_t)row * job->extent->heads + head;
        struct softmax softmax = {state->maximum[index], state->sum[index],
                                  state->accumulator + index * job->extent->head_size};
        softmax_finish(&softmax, job->extent, row, head, job->output);
    }
}

bool cpu_finish(struct sluice_device *device, const struct sluice_state *state,
                const struct sluice_output *output)
{
    struct job job = {.extent = &state->extent, .output = output, .state = state};
    workers_run(cpu_device_of(device)->workers, state->extent.rows, finish_row, &job);
    return true;
}

/* A finished output is a softmax whose maximum is its LSE and whose sum is 1. */
static void fold_part(struct softmax *into, const struct sluice_extent *extent,
                      const struct sluice_part *part, uint32_t row, uint32_t head)
{
    float values[SLUICE_MAX_HEAD_SIZE];
    struct softmax softmax = {part->lse[(size_t)row * extent->heads + head], 1, values};
    if (softmax.maximum == -INFINITY) return;
    size_t first = rows_index(&part->rows, row, head);
    for (uint32_t i = 0; i < extent->head_size; i++)
        values[i] = dtype_load(part->rows.data, part->rows.dtype, first + i);
    softmax_fold(into, &softmax, extent->head_size);
}

static void merge_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    for (uint32_t head = 0; head < job->extent->heads; head++) {
        float accumulator[SLUICE_MAX_HEAD_SIZE];
        struct softmax merged = {.accumulator = accumulator};
        softmax_reset(&merged, job->extent->head_size);
        for (uint32_t i = 0; i < job->part_count; i++)
            fold_part(&merged, job->extent, &job->parts[i], row, head);
        softmax_finish(&merged, job->extent, row, head, job->output);
    }
}

bool cpu_merge(struct sluice_device *device, const struct sluice_extent *extent,
               const struct sluice_part *parts, uint32_t part_count,
               const struct sluice_output *output)
{
    struct job job = {.extent = extent, .output = output, .parts = parts, .part_count = part_count};
    workers_run(cpu_device_of(device)->workers, extent->rows, merge_row, &job);
    return true;
}
