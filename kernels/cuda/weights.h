/* Weights on the device, and the way there.
 *
 * A matrix is row-major bf16, which serves both the few-row kernel and cuBLASLt. Its rows are put
 * in such an order that an epilogue needs only two neighbouring outputs at a time: a gate is next
 * to its up, and the two dimensions that RoPE turns together are next to each other. Queries and
 * keys stay in that order, which their products do not notice. Experts are packed
 * further, as expert_pack.h says. */
#pragma once

#include "kernels/cuda/expert_pack.h"

BEGIN_C

/* A matrix and its bias are followed by zeros up to a multiple of this many outputs. */
enum { LINEAR_OUTPUT_UNIT = 32 };

struct linear {
    const uint16_t *weights; /* device, [outputs, inputs] */
    const float *bias;       /* device, [outputs], or NULL */
    uint32_t outputs, inputs;
};

/* A `struct vector` is its floats in device memory. */
static inline const float *vector_values(const struct vector *vector)
{
    return (const float *)vector;
}

/* Owns what it loads. Failures are described in the device's error. */
struct weights;

struct weights *weights_create(struct cuda_device *device, const struct backend_shape *shape);
/* Takes NULL. */
void weights_destroy(struct weights *weights);

const struct linear *weights_load_linear(struct weights *weights, enum linear_kind kind,
                                         const struct linear_source *sources);
const struct experts *weights_load_experts(struct weights *weights, enum linear_kind kind,
                                           const struct linear_source *sources);
const struct vector *weights_load_vector(struct weights *weights, const struct tensor *values);

END_C
