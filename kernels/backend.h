/* The operations that a forward pass is written in. Each is a whole sublayer over all the rows of
 * a step, so that a backend can fuse what it likes. The activations, the KV pool and the block
 * tables are the backend's own.
 *
 * Order of use: create; load the weights; create the pool; then submit and wait. One thread at a
 * time, though not always the same one. A call that fails says why in `backend->device->error`.
 *
 * Weights and the KV cache are bf16, whatever type they come in. The residual stream and all sums
 * are at least fp32; the inputs of a product may be rounded to bf16. */
#pragma once

#include "kernels/device.h"
#include "kernels/step.h"

BEGIN_C

/* Widths are multiples of BACKEND_WIDTH_UNIT, but for the vocabulary, which has any size. */
enum { BACKEND_WIDTH_UNIT = 8 };

struct backend_shape {
    uint32_t layer_count, vocab_size;
    uint32_t hidden_size, mlp_size;
    uint32_t query_heads, kv_heads, head_size;
    float norm_epsilon;
    float attention_scale;
    /* [head_size / 2], copied. Dimensions i and i + head_size / 2 turn together, by the angle
     * position * frequency[i], a product of two floats. */
    const float *rope_frequencies;
};

struct backend_limits {
    uint32_t max_sequences; /* slots */
    uint32_t max_rows;      /* in a step; outputs are as many, so logits are computed in groups */
    uint32_t max_context;   /* positions in a slot */
};

struct backend_options {
    struct backend_shape shape;
    struct backend_limits limits;
};

/* Row-major host memory of any alignment, borrowed for the call. */
struct tensor {
    const void *data;
    enum sluice_dtype dtype;
    uint32_t rows, columns;
};

struct linear_source {
    struct tensor weight; /* [outputs, inputs] */
    struct tensor bias;   /* [1, outputs]; `data` is NULL in all of a linear's sources or in none */
};

enum linear_kind {
    LINEAR_PLAIN, /* one source */
    LINEAR_QKV,   /* three: query, key, value */
    LINEAR_GATED, /* two: gate, up */
};

static inline uint32_t linear_source_count(enum linear_kind kind)
{
    return kind == LINEAR_QKV ? 3 : kind == LINEAR_GATED ? 2 : 1;
}

/* Packed weights: opaque, and freed with the backend. */
struct linear;
struct norm;

/* The first member of each backend's own struct. */
struct backend {
    const struct backend_ops *ops;
    struct sluice_device *device;
    uint32_t max_steps_in_flight; /* 1 if submit() does the work itself, else 2 */
    size_t page_bytes;            /* of SLUICE_PAGE_TOKENS positions in all layers */
};

/* Calls the sublayers in the model's order: the same calls for every step. */
typedef void forward_pass(struct backend *backend, const void *model);

struct backend_ops {
    void (*destroy)(struct backend *backend);

    const struct linear *(*load_linear)(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources);
    const struct norm *(*load_norm)(struct backend *backend, const struct tensor *gain);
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

    /* The sublayers, for `forward` alone. They neither allocate nor wait; x is the residual. */

    /* x = table[token] */
    void (*embed)(struct backend *backend, const struct linear *table);
    /* q, k, v = qkv(rms_norm(x)); turns q and k by RoPE; writes k and v to the layer's pages */
    void (*project_qkv)(struct backend *backend, uint32_t layer, const struct norm *norm,
                        const struct linear *qkv);
    /* a = causal attention of q over the layer's pages */
    void (*attend)(struct backend *backend, uint32_t layer);
    /* x += output(a) */
    void (*project_attention)(struct backend *backend, const struct linear *output);
    /* g, u = gate_up(rms_norm(x)); x += down(silu(g) * u) */
    void (*mlp)(struct backend *backend, const struct norm *norm, const struct linear *gate_up,
                const struct linear *down);
    /* Answers the step's outputs from head(rms_norm(x)). `head` may be the embedding table. */
    void (*sample)(struct backend *backend, const struct norm *norm, const struct linear *head);
};

END_C
