/* The bookkeeping of a backend that computes on the host, with none of its arithmetic: slots, the
 * KV pool, and a step's rows spelled out. */
#pragma once

#include "base/buffer.h"
#include "kernels/backend.h"

/* In a token count: the token is in the prompt. The bits below count it in the reply. */
#define COUNT_IN_PROMPT (1u << 31)

/* Vectors, and rows of logits and of token counts, are padded to a multiple of this. */
enum { HOST_ROW_UNIT = 32 };

/* The first member of the CPU's and the reference's backends. */
struct host_backend {
    struct backend base;
    struct backend_shape shape;
    struct backend_limits limits;
    struct buffer allocations; /* void *: all that host_backend_alloc() gave out */
    bool out_of_memory;

    struct sluice_kv_format format;
    struct kv_layout layout;
    /* For each kind of layer that the model has, set to the step's batch; otherwise NULL. */
    struct sluice_plan *plans[LAYER_KIND_COUNT];
    char *pool; /* [page, layer in page], so that unused pages stay untouched */

    uint32_t *tables, pages_per_slot; /* [table, slot, pages_per_slot] */
    /* For each slot. */
    uint32_t *token_counts, padded_vocab_size;
    uint32_t *last_sampled;

    /* For the step that is running. */
    const struct step *step;
    uint32_t *tokens, *positions; /* for each row */
    uint32_t *kv_slots;           /* [table, max_rows] */
    struct sluice_sequence *sequences;
    struct token_result *results; /* the sample() sublayer fills these */
};

/* `host` starts zeroed, in memory from malloc. Call host_backend_destroy() even if this fails. */
MUST_USE bool host_backend_init(struct host_backend *host, const struct backend_ops *ops,
                                struct sluice_device *device,
                                const struct backend_options *options);

/* Memory that lives as long as the backend. On failure sets `out_of_memory` and returns NULL. */
void *host_backend_alloc(struct host_backend *host, size_t count, size_t element_bytes);

/* The write of the step's rows to a layer's pages, but for its keys and values. */
struct sluice_kv_write host_backend_kv_write(const struct host_backend *host, uint32_t layer);

/* The attend() sublayer. */
void host_backend_attend(struct host_backend *host, uint32_t layer, const struct vector *sinks,
                         struct sluice_rows queries, struct sluice_rows attended);

/* The token counts of an output's slot. Only for an output that has penalties. */
const uint32_t *host_backend_counts(const struct host_backend *host,
                                    const struct step_output *output);

void host_backend_destroy(struct backend *backend);
const struct vector *host_backend_load_vector(struct backend *backend, const struct tensor *values);
bool host_backend_create_pool(struct backend *backend, uint32_t page_count);
bool host_backend_submit(struct backend *backend, const struct step *step, forward_pass *forward,
                         const void *model);
const struct token_result *host_backend_wait(struct backend *backend);

/* Their entries in a `struct backend_ops`. */
#define HOST_BACKEND_OPS                                                                           \
    .destroy = host_backend_destroy, .load_vector = host_backend_load_vector,                      \
    .create_pool = host_backend_create_pool, .submit = host_backend_submit,                        \
    .wait = host_backend_wait

static inline const float *host_vector_values(const struct vector *vector)
{
    return (const float *)vector;
}

static inline struct host_backend *host_backend_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct host_backend, base);
}
