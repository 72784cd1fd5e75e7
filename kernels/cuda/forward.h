/* The state that backend.c, which runs steps, shares with forward.c, which has the sublayers. */
#pragma once

#include "kernels/cuda/arena.h"
#include "kernels/cuda/product.h"
#include "kernels/cuda/routing.h"
#include "kernels/cuda/slots.h"

/* Pointers to arrays are device memory, with a row for each of limits.max_rows. */
struct forward {
    struct backend base;
    struct cuda_device *device;
    struct backend_shape shape; /* its frequencies are in device memory too */
    struct backend_limits limits;
    struct matmul *matmul;
    struct sluice_plan *plans[LAYER_KIND_COUNT]; /* NULL for a kind that no layer has */

    struct step_input step; /* the one that is being queued */
    struct slots slots;
    char *pool; /* [layer in page, page] */
    size_t layer_bytes, layer_page_bytes;
    /* With an fp8 cache: a step's keys and values before they are narrowed, and 0, 1, 2, ... */
    struct sluice_pages staged_pages;
    uint32_t *staged_slots;

    float *residual, *turns[LAYER_KIND_COUNT];
    uint16_t *normed, *queries;
    uint16_t *inner; /* the output of attention, or the activations of an MLP or of experts */
    void *scratch;   /* a product's sums; or logits, and then the sampler's scratch */
    struct routing routing;
    uint32_t group_size; /* outputs whose logits are computed together */
};

static inline struct sluice_kv_format forward_kv_format(const struct backend_shape *shape)
{
    return (struct sluice_kv_format){shape->kv_heads, shape->head_size, SLUICE_BF16};
}

/* Reserves the activations and the scratch. */
MUST_USE bool forward_reserve(struct forward *forward, struct arena *arena);
/* Gets ready for every product that a step could ask of `linear`. */
MUST_USE bool forward_prepare(struct forward *forward, enum linear_kind kind,
                              const struct linear *linear);

/* The sublayers of `backend_ops`. */
void forward_embed(struct backend *backend, const struct linear *table);
void forward_project_qkv(struct backend *backend, uint32_t layer,
                         const struct attention_weights *weights);
void forward_attend(struct backend *backend, uint32_t layer,
                    const struct attention_weights *weights);
void forward_project_attention(struct backend *backend, const struct attention_weights *weights);
void forward_mlp(struct backend *backend, const struct mlp_weights *weights);
void forward_experts(struct backend *backend, const struct expert_weights *weights);
void forward_sample(struct backend *backend, const struct vector *norm, const struct linear *head);
