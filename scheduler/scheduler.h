/* Decides what each step computes. It sees no clock, thread or device, and allocates nothing after
 * scheduler_init(), though a grammar's matcher may.
 *
 * Sequences are admitted by rank (see scheduler/queues.h), and skip what the cache has of them. A
 * step's token budget goes first to those that decode and then to prompts. When pages run out,
 * paused sequences lose theirs, then the last in rank; they later compute again what is no longer
 * cached, and their events show nothing of it. The pool holds a whole context, so the first in rank
 * can always go on.
 *
 * Steps run in the order of their planning. So a page or slot that one step gives up can serve any
 * step planned after it, even while the first is in flight.
 *
 * A grammar's mask depends on the token before it. So no step is planned behind one that samples
 * for a grammar, and such a sequence still gets a token in every step, unless masks are
 * so costly that it has to take turns (see scheduler/mask_turns.h). */
#pragma once

#include "scheduler/queues.h"
#include "scheduler/step_plan.h"

enum { MAX_STEPS_IN_FLIGHT = 2 };

struct scheduler_limits {
    uint32_t max_sequences;
    uint32_t max_rows; /* the token budget of a step; at least max_sequences */
    uint32_t max_context;
    uint32_t page_count; /* at least the footprint of max_context */
    struct kv_layout layout;
    bool caches_prefixes;
};

/* Hears each event as it happens, and must not call the scheduler. After EVENT_FINISH the scheduler
 * does not touch the sequence again. */
struct event_sink {
    void (*emit)(void *context, struct sequence *sequence, const struct generation_event *event);
    void *context;
};

struct scheduler {
    struct scheduler_limits limits;
    struct event_sink sink;
    struct kv_cache cache;
    struct queues queues;
    struct mask_turns mask_turns;
    struct step_plan plans[MAX_STEPS_IN_FLIGHT]; /* a ring */
    uint32_t oldest_plan, steps_in_flight;
    uint64_t arrival_count, preemption_count;
    uint64_t queried_tokens, cached_tokens; /* of prompts, when they first started */
};

/* Clients must not know `secret`. False if memory ran out; call scheduler_release() even then. */
MUST_USE bool scheduler_init(struct scheduler *scheduler, const struct scheduler_limits *limits,
                             uint32_t vocab_size, uint64_t secret, struct event_sink sink);
void scheduler_release(struct scheduler *scheduler);

/* The caller keeps the sequence alive until its EVENT_FINISH. */
void scheduler_add(struct scheduler *scheduler, struct sequence *sequence);
/* These two do nothing to a sequence that has ended. */
void scheduler_cancel(struct scheduler *scheduler, struct sequence *sequence);
void scheduler_pause(struct scheduler *scheduler, struct sequence *sequence, bool paused);

/* The sequence, which must have a slot, goes on later from what is still cached. */
void scheduler_take_slot_from(struct scheduler *scheduler, struct sequence *sequence);

/* Plans the next step, which is in flight from now until it is committed. Returns NULL if there is
 * nothing to compute before the next commit. Fewer than MAX_STEPS_IN_FLIGHT may be in flight. */
const struct step *scheduler_plan(struct scheduler *scheduler);
/* Takes the results of the oldest step in flight. */
void scheduler_commit(struct scheduler *scheduler, const struct token_result *results);

/* Forgets the steps in flight, and finishes every sequence. The cache counts on those steps, so
 * nothing may be planned afterwards. */
void scheduler_abort(struct scheduler *scheduler, enum finish_reason reason);
