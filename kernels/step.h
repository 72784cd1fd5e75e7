/* One step of the engine as plain data: what the scheduler asks for and what comes back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/random.h"
#include "base/token_mask.h"
#include "sluice/attention.h"

/* In `step.tokens`: the token last sampled for this slot, which the host may not have seen yet. */
#define TOKEN_LAST_SAMPLED UINT32_MAX
/* In `step_output.target`: choose a token. */
#define TOKEN_TO_SAMPLE UINT32_MAX
/* In `token_result`: the logits held NaN or an infinity. */
#define TOKEN_INVALID UINT32_MAX

enum {
    MAX_TOP_LOGPROBS = 20,
    MAX_STEP_BIASES = 1280, /* for one output */
};

/* How a token is chosen from a row of logits. If the output has a mask, all of this sees only the
 * tokens that it allows.
 *  1. Add the biases.
 *  2. For each token in the prompt or the reply, divide a positive logit by `repetition_penalty`
 *     and multiply any other. For one that is n > 0 times in the reply, then subtract
 *     n * `frequency_penalty` + `presence_penalty`. Clamp to +-FLT_MAX, but for a banned token.
 *  3. Rank by logit, the lower id first among equals. At temperature 0, or if every token is
 *     banned, take the first.
 *  4. Weigh by exp((logit - largest) / temperature). Keep those that weigh at least `min_p`; of
 *     them the first `top_k`; of those the fewest that hold `top_p` of their weight, at least one.
 *  5. Walk the kept tokens by rising id, and take the first at which the running weight exceeds
 *     sampling_uniform() times their total. */
struct sampling {
    uint64_t key;      /* random_bits(seed, choice) */
    float temperature; /* 0, or at least FLT_MIN */
    float min_p;       /* 0 is off */
    uint32_t top_k;    /* 0 is off, as is the vocabulary's size or more */
    float top_p;       /* 1 is off */
    float repetition_penalty;
    float frequency_penalty, presence_penalty;
};

/* `position` is that of the row whose logits are sampled. */
SHARED_INLINE double sampling_uniform(const struct sampling *sampling, uint32_t position)
{
    return random_uniform(sampling->key, position);
}

SHARED_INLINE bool sampling_has_penalties(const struct sampling *sampling)
{
    return sampling->repetition_penalty != 1 || sampling->frequency_penalty != 0 ||
           sampling->presence_penalty != 0;
}

struct logit_bias {
    uint32_t token;
    float bias; /* -INFINITY bans the token */
};

/* A sequence's share of a step. Its rows follow those of the sequence before it.
 *
 * Slots may share pages that are full. Every row of a step is written to its pages before any row
 * attends, so that includes pages which the same step fills. */
struct step_sequence {
    uint32_t slot;        /* its own while it runs: names its block tables and its token counts */
    uint32_t position;    /* of its first row */
    uint32_t token_count; /* at least 1 */
    uint32_t prompt_length;
    bool counts_tokens; /* it has penalties, so the backend counts each token that it is fed */
    /* Set only in a sequence's first step in its slot, which starts the slot afresh: the
     * `position` tokens (maybe none) that it skips, as they are in pages already. They count as
     * fed. */
    const uint32_t *skipped_tokens;
};

/* The most positions that the sequences of one step may skip, together. */
static inline uint32_t step_skip_limit(uint32_t max_context)
{
    return MAX(max_context, 1u << 20);
}

/* For each block table. */
static inline size_t step_page_update_limit(uint32_t max_rows, uint32_t max_context)
{
    return (size_t)max_rows + step_skip_limit(max_context) / SLUICE_PAGE_TOKENS;
}

/* A row whose logits are wanted: any rows to score, and at most a sequence's last row to sample. */
struct step_output {
    uint32_t row;       /* rising from one output to the next */
    uint32_t sequence;  /* index in `step.sequences` */
    uint32_t target;    /* the token to score, or TOKEN_TO_SAMPLE */
    uint32_t top_count; /* at most MAX_TOP_LOGPROBS and the vocabulary's size; 0 without logprobs */
    bool wants_logprobs;
    /* Only to sample. The biases are a run of `step.biases`, with no token twice. */
    bool has_mask;
    uint32_t first_mask_word; /* in `step.masks` */
    uint32_t first_bias, bias_count;
    struct sampling sampling;
};

/* From this step on, the positions from index * SLUICE_PAGE_TOKENS in one of the slot's tables (see
 * `struct kv_layout`) are in `page`. An entry that has left the window is simply never read again.
 */
struct page_update {
    uint32_t slot, table, index, page;
};

struct step {
    struct step_sequence *sequences;
    uint32_t *tokens; /* one for each row */
    struct step_output *outputs;
    struct logit_bias *biases;
    struct page_update *page_updates; /* no entry twice; see step_page_update_limit() */
    uint32_t *masks; /* each allows at least one token, and none past the vocabulary */
    uint32_t sequence_count, row_count, output_count, bias_count, page_update_count;
    uint32_t mask_word_count;
};

/* NULL if the output has none. */
static inline const uint32_t *step_mask(const struct step *step, const struct step_output *output)
{
    return output->has_mask ? step->masks + output->first_mask_word : NULL;
}

struct token_logprob {
    uint32_t token;
    float logprob; /* under the model's own distribution, before any part of `struct sampling` */
};

/* The answer to a `step_output`. Logprobs are set only if they were wanted. */
struct token_result {
    struct token_logprob chosen;                /* sampled or scored, or TOKEN_INVALID */
    struct token_logprob top[MAX_TOP_LOGPROBS]; /* best first, the lower id first among equals */
};
