/* The bookkeeping of a backend that computes on the host, with none of its arithmetic: slots, the
 * KV pool, and a step's rows spelled out. */
#pragma once

#include "base/buffer.h"
#include "kernels/backend.h"

/* In a token count: the token is in the prompt. The bits below count it in the reply. */
#define COUNT_IN_PROMPT (1u << 31)

/* Gains, and rows of logits and of token counts, are padded to a multiple of this. */
enum { HOST_ROW_UNIT = 32 };

/* The first member of the CPU's and the reference's backends. */
struct host_backend {
    struct backend base;
    struct backend_shape shape;
    struct backend_limits limits;
    struct buffer allocations; /* void *: all that host_backend_alloc() gave out */
    bool out_of_memory;

    struct sluice_kv_format format;
    struct sluice_plan *plan; /* set to the step's batch */
    char *pool;               /* [page, layer], so that unused pages stay untouched */

    /* For each slot. */
    uint32_t *tables, pages_per_slot;
    uint32_t *token_counts, padded_vocab_size;
    uint32_t *last_sampled;

    /* For the step that is running. */
    const struct step *step;
    uint32_t *tokens, *positions, *kv_slots; /* for each row */
    struct sluice_sequence *sequences;
    struct token_result *results; /* the sample() sublayer fills these */
};

/* `host` starts zeroed, in memory from malloc. Call host_backend_destroy() even if this fails. */
MUST_USE bool host_backend_init(struct host_backend *host, const struct backend_ops *ops,
                                struct sluice_device *device,
                                const struct backend_options *options);

/* Memory that lives as long as the backend. On failure sets `out_of_memory` and returns NULL. */
void *host_backend_alloc(struct host_backend *host, size_t count, size_t element_bytes);

struct sluice_pages host_backend_pages(const struct host_backend *host, uint32_t layer);

/* The attend() sublayer, on fp32 rows. Strides are in floats. */
void host_backend_attend(struct host_backend *host, uint32_t layer, float *queries,
                         size_t query_stride, float *attended, size_t attended_stride);

/* The token counts of an output's slot. Only for an output that has penalties. */
const uint32_t *host_backend_counts(const struct host_backend *host,
                                    const struct step_output *output);

void host_backend_destroy(struct backend *backend);
const struct norm *host_backend_load_norm(struct backend *backend, const struct tensor *gain);
bool host_backend_create_pool(struct backend *backend, uint32_t page_count);
bool host_backend_submit(struct backend *backend, const struct step *step, forward_pass *forward,
                         const void *model);
const struct token_result *host_backend_wait(struct backend *backend);

/* Their entries in a `struct backend_ops`. */
#define HOST_BACKEND_OPS                                                                           \
    .destroy = host_backend_destroy, .load_norm = host_backend_load_norm,                          \
    .create_pool = host_backend_create_pool, .submit = host_backend_submit,                        \
    .wait = host_backend_wait

/* [hidden_size] */
static inline const float *host_norm_gains(const struct norm *norm)
{
    return (const float *)norm;
}

static inline struct host_backend *host_backend_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct host_backend, base);
}
