/* The inner loops. The sources in this folder are compiled once for each instruction set, and each
 * build gives one table of them. They run on the thread that calls. */
#pragma once

#include "kernels/cpu/linear.h"
#include "kernels/cpu/softmax.h"
#include "kernels/plan.h"
#include "kernels/shape.h"
#include "kernels/step.h"

/* No build's tile has more rows, and every build's divides it. */
enum { MOST_TILE_ROWS = 12 };

/* The left-hand side of a product: rows in the type and the order that the build wants. */
struct operands {
    void *data;
    uint32_t depth_blocks;
    enum weight_format format; /* of the weights that they are for */
    const float *gains;        /* likewise */
};

static inline struct operands operands_for(const struct linear *linear, void *data)
{
    return (struct operands){data, linear->depth_blocks, linear->format, linear->gains};
}

static inline size_t operands_bytes(size_t rows, size_t depth_blocks)
{
    return ROUND_UP(rows, MOST_TILE_ROWS) * depth_blocks * BLOCK_SIZE * sizeof(float);
}

enum product_kind {
    PRODUCT_STORE, /* floats = product */
    PRODUCT_ADD,   /* floats += product */
    PRODUCT_GATE,  /* floats = gating(gate, up) */
};

struct product {
    enum product_kind kind;
    const struct linear *linear;
    struct operands rows;
    uint32_t first_row, row_count; /* of `rows` and the output; from a multiple of MOST_TILE_ROWS */
    float *floats;                 /* [row, stride], with room for whole panels */
    size_t stride;
    float softcap; /* of the floats; 0 for none */
    struct gating gating;
};

/* Keys are taken in tiles of this many pages, which begin at its multiples. */
enum { KEY_TILE_PAGES = 8, KEY_TILE = KEY_TILE_PAGES * SLUICE_PAGE_TOKENS };

/* Query heads to a KV head. */
static inline uint32_t group_size(const struct sluice_plan_options *options)
{
    return options->query_heads / options->format.kv_heads;
}

/* Keys of one KV head, through the block table at `table_offset`. */
struct head_keys {
    uint32_t table_offset, kv_head;
    struct key_range keys;
};

/* A tile's rows against one KV head. Its queries are numbered row * group + head within group. */
struct attention_task {
    const struct sluice_plan *plan;
    const struct sluice_input *input;
    const struct plan_tile *tile;
    const struct plan_member *members; /* the rows of a shared tile; otherwise NULL */
    uint32_t kv_head;
    struct key_range keys;  /* within the tile's */
    struct head_keys next;  /* those of the task that is likely to follow, to prefetch; or none */
    struct softmax *states; /* for each query: every split of `keys` is folded into it */
    /* Scratch for each query. The accumulators are consecutive, and padded to whole blocks. */
    struct softmax *partials;
    struct operands queries;
};

/* Logits are weighed in groups of this many. */
enum { WEIGHT_GROUP = 256 };

/* A row of logits, followed by -FLT_MAX up to the next multiple of BLOCK_SIZE. The passes
 * over it apply its mask as they read, which costs less than a pass to write -inf. */
struct logits {
    float *values;
    const uint32_t *allowed; /* a mask; never NULL, as it also hides the padding */
    uint32_t count;
    float largest, largest_of_all; /* of the allowed tokens, and whatever the mask */
};

struct tally {
    double weight;
    uint32_t count;
};

struct cpu_kernels {
    const char *instruction_set;
    enum weight_format plain_format; /* the faster of bf16 and int16; every build runs both */

    /* Turns one span of an int16 linear's depths, so far in bf16, into levels, scales and gains. */
    void (*round_to_int16)(const struct linear *linear, uint32_t span);
    /* `values` is followed by zeros up to a whole block. */
    void (*store_row)(struct operands rows, uint32_t row, const float *values);
    /* normed = rms_norm(values), of exactly `width`; the two may be the same. */
    void (*normalise)(float *normed, const float *values, uint32_t width, const float *gains,
                      float epsilon);
    /* One panel's outputs for some rows, from a multiple of MOST_TILE_ROWS on. */
    void (*multiply_panel)(const struct product *product, uint32_t panel, uint32_t first_row,
                           uint32_t row_count);

    void (*attend)(const struct attention_task *task);

    /* Sets `largest` and `largest_of_all`, and returns whether all are finite, allowed or not. */
    bool (*scan_logits)(struct logits *logits);
    /* Step 2 of `struct sampling`, in place. */
    void (*penalise)(const struct logits *logits, const uint32_t *counts,
                     const struct sampling *sampling);
    /* weights = exp((logits - largest) / temperature), or 0 where that is below `least` or the
     * token is not allowed. Writes the sum of each WEIGHT_GROUP, and returns the total. */
    double (*weigh)(const struct logits *logits, float temperature, float least, float *weights,
                    float *group_sums);
    /* Of the tokens that have any weight and a logit of at least `least`. Writes the sum of each
     * WEIGHT_GROUP. */
    struct tally (*tally)(const struct logits *logits, float least, const float *weights,
                          float *group_sums);
    /* Lists, rising, the allowed tokens whose logit is from `least` to `most`, and
     * returns how many. `tokens` has room for the padded row. */
    uint32_t (*gather)(const struct logits *logits, float least, float most, uint32_t *tokens);
};
