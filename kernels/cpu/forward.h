/* The CPU backend's state, and its sublayers. */
#pragma once

#include "kernels/cpu/device.h"
#include "kernels/cpu/sampler.h"

enum { LOGIT_ROWS = 6 * MOST_TILE_ROWS }; /* computed at a time */

/* Rows of floats, each followed by zeros up to a whole block. */
struct activations {
    float *values;
    size_t stride;
};

/* One of a row's experts. Rows are grouped by expert, and `seat` is its place among them. */
struct route {
    uint32_t expert, seat;
    float weight;
};

struct cpu_backend {
    struct host_backend host;
    const struct cpu_device *device;
    /* Small matrices share huge pages. */
    char *arena;
    size_t arena_bytes_left;

    struct activations residual, qkv, attended, logits;
    struct activations normed;          /* a row for each thread */
    struct activations gated, outputs;  /* of a sublayer, for each row or seat */
    float *rotations[LAYER_KIND_COUNT]; /* [row]: cosines, then sines; NULL for an unused kind */
    void *inputs;                       /* operands, for each row or seat */
    struct sampler *samplers;           /* for each thread */

    /* Only with experts. */
    struct activations router_logits;
    struct route *routes;     /* [row, per_token] */
    struct product *products; /* for each expert */
};

static inline struct cpu_backend *cpu_backend_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct cpu_backend, host.base);
}

static inline float *row_of(const struct activations *activations, size_t row)
{
    return activations->values + row * activations->stride;
}

static inline struct operands inputs_for(const struct cpu_backend *self,
                                         const struct linear *linear)
{
    return operands_for(linear, self->inputs);
}

/* norm(values) of the hidden size, in the thread's own row. */
const float *cpu_forward_normalise(const struct cpu_backend *self, const float *values,
                                   const struct vector *norm, uint32_t thread);

/* outputs = linear(norm(x)), for all the step's rows */
void cpu_forward_project(const struct cpu_backend *self, const struct vector *norm,
                         const struct linear *linear, const struct activations *outputs);

/* The entries of `struct backend_ops`. */
void cpu_forward_embed(struct backend *backend, const struct linear *table);
void cpu_forward_project_qkv(struct backend *backend, uint32_t layer,
                             const struct attention_weights *weights);
void cpu_forward_attend(struct backend *backend, uint32_t layer,
                        const struct attention_weights *weights);
void cpu_forward_project_attention(struct backend *backend,
                                   const struct attention_weights *weights);
void cpu_forward_mlp(struct backend *backend, const struct mlp_weights *weights);
void cpu_forward_experts(struct backend *backend, const struct expert_weights *weights);
void cpu_forward_sample(struct backend *backend, const struct vector *norm,
                        const struct linear *head);
