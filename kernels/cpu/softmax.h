/* One row and head of a softmax in progress. The same folds in the same order give the same bits,
 * whether they follow the kernel directly or a wait in memory. */
#pragma once

#include "kernels/dtype.h"

struct softmax {
    float maximum, sum;
    float *accumulator; /* [head_size] */
};

static inline void softmax_reset(struct softmax *softmax, uint32_t head_size)
{
    softmax->maximum = -INFINITY;
    softmax->sum = 0;
    memset(softmax->accumulator, 0, head_size * sizeof(float));
}

static inline void softmax_fold(struct softmax *into, const struct softmax *from,
                                uint32_t head_size)
{
    if (from->sum == 0) return;
    float maximum = MAX(into->maximum, from->maximum);
    float kept = expf(into->maximum - maximum), added = expf(from->maximum - maximum);
    into->maximum = maximum;
    into->sum = into->sum * kept + from->sum * added;
    for (uint32_t i = 0; i < head_size; i++)
        into->accumulator[i] = into->accumulator[i] * kept + from->accumulator[i] * added;
}

/* Adds the sink and writes the row's output and LSE. */
static inline void softmax_finish(const struct softmax *softmax, const struct sluice_extent *extent,
                                  uint32_t row, uint32_t head, const struct sluice_output *output)
{
    float sink = output->sinks ? output->sinks[head] : -INFINITY;
    float maximum = MAX(softmax->maximum, sink), sum = 1, factor = 0;
    if (softmax->sum != 0) {
        float kept = expf(softmax->maximum - maximum);
        sum = softmax->sum * kept + expf(sink - maximum);
        factor = kept / sum;
    }
    struct sluice_rows rows = output->rows;
    size_t first = rows_index(&rows, row, head), head_size = extent->head_size;
    for (size_t i = 0; i < head_size; i++)
        dtype_store(rows.data, rows.dtype, first + i, softmax->accumulator[i] * factor);
    if (output->lse) output->lse[(size_t)row * extent->heads + head] = maximum + logf(sum);
}
