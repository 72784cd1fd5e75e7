/* A generation on its way: the tokens that are known, and how many of them have been computed.
 * There are no phases. A prompt, a reply and the recomputing of both are the same work. */
#pragma once

#include "kvcache/kv_cache.h"
#include "scheduler/generation.h"
#include "scheduler/mask_turns.h"

struct matcher;

/* Each is one of the scheduler's queues. */
enum sequence_state {
    SEQUENCE_WAITING,
    SEQUENCE_RUNNING,
    SEQUENCE_PAUSED_IN_SLOT,
    SEQUENCE_PAUSED,
    SEQUENCE_STATE_COUNT,
};

/* NaN can spread to the earlier rows of its chunk. So a cached page may be spoilt by tokens that
 * its later readers do not have, and logits that are not finite earn them a second try. */
enum cache_use {
    CACHE_UNUSED,
    CACHE_USED,
    CACHE_SUSPECTED, /* its results are dropped until it starts again */
    CACHE_AVOIDED,
};

struct sequence {
    void *owner;
    uint64_t first_step_ns; /* kept by the engine: the scheduler has no clock */
    /* Its own copy, with the stop tokens sorted and distinct. `prompt` is `tokens`. */
    struct generation request;
    struct matcher *matcher; /* NULL with no grammar; it has followed the reply in `tokens` */
    struct mask_turn mask_turn;
    /* The request's biases, with the stop tokens banned: in force until min_tokens. */
    const struct logit_bias *early_biases;
    uint32_t early_bias_count;

    uint32_t length;  /* of `tokens` */
    uint32_t *tokens; /* the prompt, then the reply */

    /* These count what was planned, whether or not its step has ended. */
    uint32_t computed;       /* positions in its pages; back to 0 when it loses them */
    uint32_t planned_length; /* `length`, and the tokens that are being sampled */
    uint32_t planned_scores;

    uint32_t scores_left; /* prompt scores that have yet to come back */
    uint32_t steps_in_flight;
    enum finish_reason finish; /* once set, it is in no queue */

    enum sequence_state state;
    uint32_t slot;       /* in the two states that have one */
    bool is_new_in_slot; /* until its first step there */
    bool has_started;
    bool is_stuck; /* its matcher had no mask, so its next token is to be dropped */
    enum cache_use cache_use;
    uint32_t cached_tokens;  /* that it skipped when it first started */
    uint32_t pages_to_start; /* while it waits: as last worked out, or 0 */

    uint64_t arrival;
    struct sequence *prev, *next, *first_child; /* see scheduler/queues.c */
};

/* False if memory ran out, and then nothing is held. */
MUST_USE bool sequence_init(struct sequence *sequence, const struct generation *generation,
                            void *owner);
void sequence_release(struct sequence *sequence);

/* The most positions that it can come to compute: its last token is never fed. */
static inline uint32_t sequence_position_limit(const struct sequence *sequence)
{
    return sequence->request.prompt_length + sequence->request.max_tokens - 1;
}

/* The positions that the next step could compute. */
static inline uint32_t sequence_pending(const struct sequence *sequence)
{
    return MIN(sequence->planned_length, sequence_position_limit(sequence)) - sequence->computed;
}

/* The most positions that it may take from the cache. A row whose logits are wanted must run. */
static inline uint32_t sequence_skippable(const struct sequence *sequence)
{
    if (sequence->cache_use == CACHE_SUSPECTED || sequence->cache_use == CACHE_AVOIDED) return 0;
    return sequence->scores_left > 0 ? sequence->planned_scores : sequence->length - 1;
}

static inline struct kv_prefix sequence_prefix(const struct sequence *sequence, uint32_t length)
{
    return (struct kv_prefix){sequence->request.cache_salt, sequence->tokens, length};
}

/* Lets others find what it has computed, as far as its tokens are known. */
static inline void sequence_publish(const struct sequence *sequence, struct kv_cache *cache)
{
    kv_publish(cache, sequence->slot, sequence->tokens, MIN(sequence->computed, sequence->length));
}

/* Its pages stay in the cache until they are evicted. */
void sequence_leave_slot(struct sequence *sequence, struct kv_cache *cache);

/* Counts the scores and the token that have yet to come back as not planned. */
void sequence_suspect_cache(struct sequence *sequence);

/* Whether every score and token that was asked for has come back. */
bool sequence_is_complete(const struct sequence *sequence);

/* Adds a sampled token to the reply. Returns why that ends it, or FINISH_NONE. */
enum finish_reason sequence_append(struct sequence *sequence, uint32_t token);
