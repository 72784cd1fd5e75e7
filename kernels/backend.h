/* The operations that a forward pass is written in. Each is a whole sublayer over all the rows of
 * a step, so that a backend can fuse what it likes. The activations, the KV pool and the block
 * tables are the backend's own.
 *
 * Order of use: create; load the weights; create the pool; then submit and wait. One thread at a
 * time, though not always the same one. A call that fails says why in `backend->device->error`.
 *
 * Matrices are bf16, whatever type they come in, unless int8 is asked for; MXFP4 stays at 4 bits.
 * The KV cache is bf16, unless the shape asks for fp8. Vectors, the residual stream and all sums
 * are at least fp32; the inputs of a product may be rounded to bf16, or for MXFP4 to 16-bit
 * integers with a scale for each group. */
#pragma once

#include "kernels/device.h"
#include "kernels/shape.h"
#include "kernels/step.h"

BEGIN_C

struct backend_limits {
    uint32_t max_sequences; /* slots */
    uint32_t max_rows;      /* in a step; outputs are as many, so logits are computed in groups */
    uint32_t max_context;   /* positions in a slot */
};

struct backend_options {
    struct backend_shape shape;
    struct backend_limits limits;
};

enum { MXFP4_GROUP = 32, INT8_GROUP = 128 };

/* Row-major host memory of any alignment, borrowed for the call. */
struct tensor {
    const void *data;
    enum sluice_dtype dtype;
    uint32_t rows, columns;
    /* If set, the tensor is MXFP4, which only experts may be, and `dtype` means nothing. A byte of
     * `data` is two elements, the earlier in its low half: bit 3 is the sign, and the rest choose
     * 0, 0.5, 1, 1.5, 2, 3, 4 or 6. That is multiplied by 2^(scale - 127), with one scale for each
     * MXFP4_GROUP columns. A backend may clamp scales to what bf16 can hold. */
    const uint8_t *mxfp4_scales;
};

struct linear_source {
    struct tensor weight; /* [outputs, inputs] */
    struct tensor bias;   /* [1, outputs]; `data` is NULL in all of a linear's sources or in none */
    /* For the CPU alone, and alike in all of a linear's sources: unless the weight is MXFP4, round
     * it to 8 bits, with a scale for each INT8_GROUP columns. Its inputs may then have 8 too. */
    bool as_int8;
};

enum linear_kind {
    LINEAR_PLAIN,       /* one source */
    LINEAR_QKV,         /* three: query, key, value */
    LINEAR_GATED,       /* two: gate, up */
    LINEAR_INTERLEAVED, /* gated, from one source whose even outputs are gates and odd ones ups */
};

static inline uint32_t linear_source_count(enum linear_kind kind)
{
    return kind == LINEAR_QKV ? 3 : kind == LINEAR_GATED ? 2 : 1;
}

static inline bool linear_is_gated(enum linear_kind kind)
{
    return kind == LINEAR_GATED || kind == LINEAR_INTERLEAVED;
}

/* Packed weights: opaque, and freed with the backend. */
struct linear;
struct experts; /* a linear for each expert */
struct vector;  /* the gains of a norm, or sinks */

/* Those marked optional may be NULL. */
struct attention_weights {
    const struct vector *norm;
    const struct linear *qkv;
    const struct vector *query_norm, *key_norm; /* optional, both or neither: [head_size] */
    const struct vector *sinks;                 /* optional: [query_heads] */
    const struct linear *output;
    const struct vector *output_norm; /* optional */
};

struct mlp_weights {
    const struct vector *norm;
    const struct linear *gate_up, *down;
    const struct vector *output_norm; /* optional */
};

struct expert_weights {
    const struct vector *norm;
    const struct linear *router;
    const struct experts *gate_up, *down;
};

/* The first member of each backend's own struct. */
struct backend {
    const struct backend_ops *ops;
    struct sluice_device *device;
    uint32_t max_steps_in_flight; /* 1 if submit() does the work itself, else 2 */
    size_t page_bytes;            /* of one page of the pool */
};

/* Calls the sublayers in the model's order: the same calls for every step. */
typedef void forward_pass(struct backend *backend, const void *model);

struct backend_ops {
    void (*destroy)(struct backend *backend);

    const struct linear *(*load_linear)(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources);
    /* `sources` holds those of each expert in turn, all of one shape and type. */
    const struct experts *(*load_experts)(struct backend *backend, enum linear_kind kind,
                                          const struct linear_source *sources);
    /* From a tensor of one row. */
    const struct vector *(*load_vector)(struct backend *backend, const struct tensor *values);
    /* Once. Nothing is allocated after it, so it may take all the memory that is left. */
    bool (*create_pool)(struct backend *backend, uint32_t page_count);

    /* Starts a step of at least one row, after those before it. `step` is not needed once this
     * returns. The backend calls `forward`, or replays what it recorded from an earlier call. */
    bool (*submit)(struct backend *backend, const struct step *step, forward_pass *forward,
                   const void *model);
    /* Waits for the oldest step in flight. Returns a result for each of its outputs, valid until
     * the next submit(), or NULL if the device failed, after which only destroy() may be called.
     * A slot whose result is TOKEN_INVALID feeds token 0 to a step that follows. */
    const struct token_result *(*wait)(struct backend *backend);

    /* The sublayers, for `forward` alone. They neither allocate nor wait; x is the residual,
     * and a norm is x / sqrt(mean(x^2) + norm_epsilon) * gains. */

    /* x = table[token] * embedding_scale */
    void (*embed)(struct backend *backend, const struct linear *table);
    /* q, k, v = qkv(norm(x)); norms each head of q and k; turns them by the layer's RoPE; writes k
     * and v to the layer's pages */
    void (*project_qkv)(struct backend *backend, uint32_t layer,
                        const struct attention_weights *weights);
    /* a = causal attention of q over the layer's pages, with its window, the softcap and sinks */
    void (*attend)(struct backend *backend, uint32_t layer,
                   const struct attention_weights *weights);
    /* x += output_norm(output(a)) */
    void (*project_attention)(struct backend *backend, const struct attention_weights *weights);
    /* x += output_norm(down(gating(gate_up(norm(x))))) */
    void (*mlp)(struct backend *backend, const struct mlp_weights *weights);
    /* x += the weighed sum of the MLPs that router(norm(x)) chooses, each on norm(x) */
    void (*experts)(struct backend *backend, const struct expert_weights *weights);
    /* Answers the step's outputs from softcap(head(norm(x))). `head` may be the embedding table. */
    void (*sample)(struct backend *backend, const struct vector *norm, const struct linear *head);
};

END_C
