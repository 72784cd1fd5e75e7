#include "model/dummy_weights.h"

#include <stdlib.h>

#include "kernels/dtype.h"

enum {
    PERIOD = 1048573, /* a prime above any real row count, so that no two rows are alike */
    VIEW_OFFSETS = 1 << 12,
    MXFP4_SCALE_OF_ONE = 127,
};
enum { KEY_VALUES = 1, KEY_GAINS, KEY_OFFSETS, KEY_CODES, KEY_SCALES };

#define MXFP4_CODE_VARIANCE 8.5625 /* of the sixteen values */

struct dummy_weights {
    uint16_t *values, *gains; /* bf16 */
    uint8_t *codes, *scales;  /* MXFP4 */
    uint64_t view_count;
};

/* Copies the first PERIOD elements over the rest. */
static void *repeat(void *elements, size_t count, size_t element_bytes)
{
    for (size_t done = PERIOD; elements && done < count; done += PERIOD)
        memcpy((char *)elements + done * element_bytes, elements,
               MIN(PERIOD, count - done) * element_bytes);
    return elements;
}

static uint16_t *random_bf16(size_t viewed, uint64_t key, double low, double high)
{
    size_t count = viewed + VIEW_OFFSETS;
    uint16_t *values = malloc(count * sizeof *values);
    for (size_t i = 0; values && i < MIN(count, PERIOD); i++)
        values[i] = bf16_from_float((float)(low + (high - low) * random_uniform(key, i)));
    return repeat(values, count, sizeof *values);
}

static uint8_t *random_bytes(size_t viewed, uint64_t key, uint32_t least, uint32_t choices)
{
    size_t count = viewed + VIEW_OFFSETS;
    uint8_t *bytes = malloc(count);
    for (size_t i = 0; bytes && i < MIN(count, PERIOD); i++)
        bytes[i] = (uint8_t)(least + random_bits(key, i) % choices);
    return repeat(bytes, count, 1);
}

struct dummy_weights *dummy_weights_create(uint32_t hidden_size,
                                           const size_t most_elements[DUMMY_KIND_COUNT])
{
    struct dummy_weights *weights = malloc(sizeof *weights);
    if (!weights) return NULL;
    /* A product over hidden_size keeps its variance, or with MXFP4 comes near to that. */
    double limit = sqrt(3.0 / hidden_size);
    double scale = MXFP4_SCALE_OF_ONE - log2(MXFP4_CODE_VARIANCE * hidden_size) / 2;
    size_t mxfp4_elements = most_elements[DUMMY_MXFP4];
    *weights = (struct dummy_weights){
        .values = random_bf16(most_elements[DUMMY_MATRIX], KEY_VALUES, -limit, limit),
        .gains = random_bf16(most_elements[DUMMY_GAINS], KEY_GAINS, 0.5, 1.5),
        .codes = random_bytes(mxfp4_elements / 2, KEY_CODES, 0, UINT8_MAX + 1),
        .scales = random_bytes(mxfp4_elements / MXFP4_GROUP, KEY_SCALES, (uint32_t)scale, 2),
    };
    if (weights->values && weights->gains && weights->codes && weights->scales) return weights;
    dummy_weights_free(weights);
    return NULL;
}

void dummy_weights_free(struct dummy_weights *weights)
{
    if (!weights) return;
    free(weights->values);
    free(weights->gains);
    free(weights->codes);
    free(weights->scales);
    free(weights);
}

struct tensor dummy_weights_next(struct dummy_weights *weights, enum dummy_kind kind, uint32_t rows,
                                 uint32_t columns)
{
    size_t offset = random_bits(KEY_OFFSETS, weights->view_count++) % VIEW_OFFSETS;
    struct tensor tensor = {.dtype = SLUICE_BF16, .rows = rows, .columns = columns};
    if (kind == DUMMY_MXFP4) {
        tensor.data = weights->codes + offset;
        tensor.mxfp4_scales = weights->scales + offset;
    } else {
        tensor.data = (kind == DUMMY_GAINS ? weights->gains : weights->values) + offset;
    }
    return tensor;
}
