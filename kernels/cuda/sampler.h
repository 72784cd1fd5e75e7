/* Turns logits into the results of kernels/step.h. */
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/slots.h"

BEGIN_C

/* Beyond it, the sum of a row's integer weights could overflow. */
enum { MOST_VOCAB_SIZE = 1 << 24 };

/* Some consecutive outputs of a step. */
struct sampler_group {
    struct step_input step;
    struct slots slots;
    uint32_t first_output, output_count;
    const float *logits; /* [output_count, logit_stride] */
    uint32_t logit_stride;
    void *scratch;
};

size_t sampler_scratch_bytes(uint32_t vocab_size, uint32_t output_count);
/* Writes the results to the step header's array, and each sampled token to its slot. */
void sampler_launch(struct cuda_device *device, const struct sampler_group *group);

END_C
