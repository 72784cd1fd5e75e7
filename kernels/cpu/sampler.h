/* Turns a row of logits into a token and logprobs, with no sort of the vocabulary. */
#pragma once

#include "kernels/cpu/simd/kernels.h"
#include "kernels/host/backend.h"

/* One thread's scratch. Each array has room for the padded vocabulary. */
struct sampler {
    const struct cpu_kernels *kernels;
    uint32_t *every_token; /* the mask of an output that has none */
    float *adjusted;       /* logits with biases and penalties */
    float *weights, *group_sums;
    uint32_t *candidates;
    uint64_t *ranks;
};

/* Takes its memory from `host`, which notes a failure. */
void sampler_init(struct sampler *sampler, struct host_backend *host,
                  const struct cpu_kernels *kernels);

/* Answers output `index` of the running step. Overwrites the padding of `logits`. */
void sampler_answer(const struct sampler *sampler, const struct host_backend *host, uint32_t index,
                    float *logits);
