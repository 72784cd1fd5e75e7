#include "model/dummy_weights.h"

#include <stdlib.h>

#include "kernels/dtype.h"

enum {
    PERIOD = 1048573, /* a prime above any real row count, so that no two rows are alike */
    VIEW_OFFSETS = 1 << 12,
};
enum { KEY_VALUES = 1, KEY_GAINS, KEY_OFFSETS };

struct dummy_weights {
    uint16_t *values, *gains; /* bf16 */
    uint64_t view_count;
};

static void fill(uint16_t *values, size_t count, uint64_t key, double low, double high)
{
    for (size_t i = 0; i < MIN(count, PERIOD); i++)
        values[i] = bf16_from_float((float)(low + (high - low) * random_uniform(key, i)));
    for (size_t done = PERIOD; done < count; done += PERIOD)
        memcpy(values + done, values, MIN(PERIOD, count - done) * sizeof *values);
}

struct dummy_weights *dummy_weights_create(uint32_t hidden_size, size_t most_elements)
{
    size_t value_count = most_elements + VIEW_OFFSETS, gain_count = hidden_size + VIEW_OFFSETS;
    struct dummy_weights *weights = malloc(sizeof *weights);
    uint16_t *values = malloc((value_count + gain_count) * sizeof *values);
    if (!weights || !values) {
        free(weights);
        free(values);
        return NULL;
    }
    *weights = (struct dummy_weights){.values = values, .gains = values + value_count};
    double limit = sqrt(3.0 / hidden_size); /* a product over hidden_size keeps its variance */
    fill(weights->values, value_count, KEY_VALUES, -limit, limit);
    fill(weights->gains, gain_count, KEY_GAINS, 0.5, 1.5);
    return weights;
}

void dummy_weights_free(struct dummy_weights *weights)
{
    if (weights) free(weights->values);
    free(weights);
}

static void view(struct dummy_weights *weights, const uint16_t *values, struct tensor *tensor)
{
    tensor->data = values + random_bits(KEY_OFFSETS, weights->view_count++) % VIEW_OFFSETS;
    tensor->dtype = SLUICE_BF16;
}

void dummy_weights_next(struct dummy_weights *weights, struct tensor *tensor)
{
    view(weights, weights->values, tensor);
}

void dummy_weights_next_gain(struct dummy_weights *weights, struct tensor *tensor)
{
    view(weights, weights->gains, tensor);
}
