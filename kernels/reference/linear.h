/* The reference's weights: row-major floats, whatever they came as. */
#pragma once

#include "kernels/backend.h"

/* The sources one after another; the gates of a gated linear come before its ups. */
struct linear {
    uint32_t outputs, inputs;
    float *weights; /* [outputs, inputs] */
    float *biases;  /* [outputs] */
};

const struct linear *reference_load_linear(struct backend *backend, enum linear_kind kind,
                                           const struct linear_source *sources);
const struct experts *reference_load_experts(struct backend *backend, enum linear_kind kind,
                                             const struct linear_source *sources);

static inline const struct linear *reference_expert(const struct experts *experts, uint32_t index)
{
    return (const struct linear *)experts + index;
}

void reference_multiply(const struct linear *linear, const double *inputs, double *outputs);
