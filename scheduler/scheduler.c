#include "scheduler/scheduler.h"

#include <utlist.h>

#include "base/check.h"

/* A sequence is admitted only if it and all that run have room for this many more tokens. */
enum { HEADROOM_TOKENS = SLUICE_PAGE_TOKENS };

bool scheduler_init(struct scheduler *scheduler, const struct scheduler_limits *limits,
                    struct event_sink sink)
{
    CHECK(limits->max_rows >= limits->max_sequences);
    CHECK(limits->page_count >= kv_footprint(&limits->layout, limits->max_context));
    *scheduler = (struct scheduler){.limits = *limits, .sink = sink};
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        if (!step_plan_init(&scheduler->plans[i], limits->max_sequences, limits->max_rows,
                            (size_t)limits->max_rows * limits->layout.table_count))
            return false;
    return kv_cache_init(&scheduler->cache, limits->layout, limits->max_sequences,
                         limits->page_count, limits->max_context);
}

void scheduler_release(struct scheduler *scheduler)
{
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        step_plan_release(&scheduler->plans[i]);
    kv_cache_release(&scheduler->cache);
}

/* Queues */

static void enqueue(struct scheduler *scheduler, struct sequence *sequence,
                    enum sequence_state state)
{
    sequence->state = state;
    if (state == SEQUENCE_WAITING && sequence->was_preempted)
        DL_PREPEND(scheduler->queues[state], sequence);
    else
        DL_APPEND(scheduler->queues[state], sequence);
}

static void move(struct scheduler *scheduler, struct sequence *sequence, enum sequence_state state)
{
    DL_DELETE(scheduler->queues[sequence->state], sequence);
    enqueue(scheduler, sequence, state);
}

static bool has_slot(const struct sequence *sequence)
{
    return sequence->state == SEQUENCE_RUNNING || sequence->state == SEQUENCE_PAUSED_IN_SLOT;
}

static void preempt(struct scheduler *scheduler, struct sequence *sequence)
{
    kv_close(&scheduler->cache, sequence->slot);
    sequence->computed = 0;
    sequence->was_preempted = true;
    move(scheduler, sequence,
         sequence->state == SEQUENCE_RUNNING ? SEQUENCE_WAITING : SEQUENCE_PAUSED);
    scheduler->preemption_count++;
}

/* The life of a sequence */

static void emit_finish_if_due(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->finish == FINISH_NONE || sequence->steps_in_flight > 0) return;
    struct generation_event event = {
        .owner = sequence->owner, .kind = EVENT_FINISH, .finish = sequence->finish};
    scheduler->sink.emit(scheduler->sink.context, sequence, &event);
}

static void end(struct scheduler *scheduler, struct sequence *sequence, enum finish_reason reason)
{
    if (has_slot(sequence)) kv_close(&scheduler->cache, sequence->slot);
    DL_DELETE(scheduler->queues[sequence->state], sequence);
    sequence->finish = reason;
    emit_finish_if_due(scheduler, sequence);
}

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence)
{
    CHECK(sequence_position_limit(sequence) < scheduler->limits.max_context);
    enqueue(scheduler, sequence, SEQUENCE_WAITING);
    if (sequence_is_complete(sequence)) end(scheduler, sequence, FINISH_LENGTH);
}

void scheduler_cancel(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->finish == FINISH_NONE) end(scheduler, sequence, FINISH_CANCELLED);
}

void scheduler_pause(struct scheduler *scheduler, struct sequence *sequence, bool paused)
{
    if (sequence->finish != FINISH_NONE) return;
    enum sequence_state state = paused ? SEQUENCE_PAUSED : SEQUENCE_WAITING;
    if (has_slot(sequence)) state = paused ? SEQUENCE_PAUSED_IN_SLOT : SEQUENCE_RUNNING;
    if (state != sequence->state) move(scheduler, sequence, state);
}

/* Planning */

/* The pages that a sequence lacks for its known tokens and its headroom, given those it holds. */
static int64_t pages_wanted(const struct kv_cache *cache, const struct sequence *sequence,
                            uint32_t held)
{
    uint32_t positions = sequence->planned_length + HEADROOM_TOKENS;
    return (int64_t)kv_footprint(&cache->layout,
                                 MIN(positions, sequence_position_limit(sequence))) -
           held;
}

/* The pages that are free or can be taken from paused sequences, less those the running want. */
static int64_t spare_pages(const struct scheduler *scheduler)
{
    const struct kv_cache *cache = &scheduler->cache;
    int64_t spare = kv_free_pages(cache);
    for (const struct sequence *paused = scheduler->queues[SEQUENCE_PAUSED_IN_SLOT]; paused;
         paused = paused->next)
        spare += kv_held_pages(cache, paused->slot);
    for (const struct sequence *running = scheduler->queues[SEQUENCE_RUNNING]; running;
         running = running->next)
        spare -= pages_wanted(cache, running, kv_held_pages(cache, running->slot));
    return spare;
}

/* The one that has been paused longest, or else the youngest. */
static struct sequence *next_victim(const struct scheduler *scheduler)
{
    struct sequence *paused = scheduler->queues[SEQUENCE_PAUSED_IN_SLOT];
    return paused ? paused : scheduler->queues[SEQUENCE_RUNNING]->prev;
}

/* The pages that a running sequence lacks for its next token. */
static uint32_t pages_due(const struct kv_cache *cache, const struct sequence *sequence)
{
    bool is_full = sequence->computed % SLUICE_PAGE_TOKENS == 0;
    return is_full && sequence_pending(sequence) > 0 ? cache->layout.table_count : 0;
}

/* Preempts until `page_count` pages are free. False if `sequence` itself would be next. */
static bool make_room(struct scheduler *scheduler, const struct sequence *sequence,
                      uint32_t page_count)
{
    while (kv_free_pages(&scheduler->cache) < page_count) {
        struct sequence *victim = next_victim(scheduler);
        if (victim == sequence) return false;
        preempt(scheduler, victim);
    }
    return true;
}

/* Adds up to `most_tokens`: those that fit in `page_count` more pages. Returns their number. */
static uint32_t add_what_fits(struct scheduler *scheduler, struct step_plan *plan,
                              struct sequence *sequence, uint32_t most_tokens, uint32_t page_count)
{
    uint32_t room = kv_reach(&scheduler->cache, sequence->slot, page_count) - sequence->computed;
    uint32_t token_count = MIN(MIN(sequence_pending(sequence), most_tokens), room);
    if (token_count > 0) step_plan_add(plan, &scheduler->cache, sequence, token_count);
    return token_count;
}

/* Only a next token is worth a preemption; a chunk shrinks to the pages that are left. The youngest
 * waits for room with the pages that it has. */
static void plan_running(struct scheduler *scheduler, struct step_plan *plan)
{
    const struct kv_cache *cache = &scheduler->cache;
    struct sequence *const oldest = scheduler->queues[SEQUENCE_RUNNING];
    uint32_t prefill_budget = scheduler->limits.max_rows, reserved = 0;
    const struct sequence *stalled = oldest;
    for (; stalled; stalled = stalled->next) {
        uint32_t due = pages_due(cache, stalled);
        if (due > 0 && !make_room(scheduler, stalled, reserved + due)) break;
        reserved += due;
        prefill_budget -= sequence_pending(stalled) == 1;
    }
    for (struct sequence *sequence = oldest; sequence != stalled; sequence = sequence->next) {
        bool is_prefill = sequence_pending(sequence) > 1;
        reserved -= pages_due(cache, sequence);
        uint32_t token_count =
            add_what_fits(scheduler, plan, sequence, is_prefill ? prefill_budget : 1,
                          kv_free_pages(cache) - reserved);
        if (is_prefill) prefill_budget -= token_count;
    }
}

static bool can_admit(const struct scheduler *scheduler, const struct step_plan *plan)
{
    return scheduler->queues[SEQUENCE_WAITING] &&
           plan->step.row_count < scheduler->limits.max_rows &&
           (kv_free_slots(&scheduler->cache) > 0 || scheduler->queues[SEQUENCE_PAUSED_IN_SLOT]);
}

/* A chunk that is already planned may hold more than its footprint until the next step. */
static bool make_room_to_start(struct scheduler *scheduler)
{
    while (kv_free_pages(&scheduler->cache) < scheduler->limits.layout.table_count) {
        if (!scheduler->queues[SEQUENCE_PAUSED_IN_SLOT]) return false;
        preempt(scheduler, next_victim(scheduler));
    }
    return true;
}

static void plan_waiting(struct scheduler *scheduler, struct step_plan *plan)
{
    int64_t spare = can_admit(scheduler, plan) ? spare_pages(scheduler) : 0;
    while (can_admit(scheduler, plan)) {
        struct sequence *sequence = scheduler->queues[SEQUENCE_WAITING];
        spare -= pages_wanted(&scheduler->cache, sequence, 0);
        if (spare < 0 || !make_room_to_start(scheduler)) return;
        /* A victim of this plan lacks the pages, and an earlier one has learnt its last token. */
        CHECK(sequence->steps_in_flight == 0);
        if (kv_free_slots(&scheduler->cache) == 0) preempt(scheduler, next_victim(scheduler));
        sequence->slot = kv_open(&scheduler->cache);
        move(scheduler, sequence, SEQUENCE_RUNNING);
        add_what_fits(scheduler, plan, sequence, scheduler->limits.max_rows - plan->step.row_count,
                      kv_free_pages(&scheduler->cache));
    }
}

const struct step *scheduler_plan(struct scheduler *scheduler)
{
    CHECK(scheduler->steps_in_flight < MAX_STEPS_IN_FLIGHT);
    uint32_t index = (scheduler->oldest_plan + scheduler->steps_in_flight) % MAX_STEPS_IN_FLIGHT;
    struct step_plan *plan = &scheduler->plans[index];
    step_plan_clear(plan);
    plan_running(scheduler, plan);
    plan_waiting(scheduler, plan);
    if (plan->step.row_count == 0) return NULL;
    for (uint32_t i = 0; i < plan->step.sequence_count; i++)
        kv_slide(&scheduler->cache, plan->members[i]->slot, plan->members[i]->computed);
    scheduler->steps_in_flight++;
    return &plan->step;
}

/* Committing */

static void take_result(struct scheduler *scheduler, struct sequence *sequence,
                        const struct step_output *output, const struct token_result *result)
{
    if (sequence->finish != FINISH_NONE) return; /* it ended while this step was in flight */
    if (result->chosen.token == TOKEN_INVALID) {
        end(scheduler, sequence, FINISH_NOT_FINITE);
        return;
    }
    struct generation_event event = {.owner = sequence->owner, .result = *result};
    if (output->target == TOKEN_TO_SAMPLE) {
        event.kind = EVENT_TOKEN;
        event.finish = sequence_append(sequence, result->chosen.token);
    } else {
        event.kind = EVENT_PROMPT_SCORE;
        sequence->scores_left--;
    }
    scheduler->sink.emit(scheduler->sink.context, sequence, &event);
    if (event.finish == FINISH_STOP)
        end(scheduler, sequence, FINISH_STOP);
    else if (sequence_is_complete(sequence))
        end(scheduler, sequence, FINISH_LENGTH);
}

static void retire_oldest_step(struct scheduler *scheduler)
{
    const struct step_plan *plan = &scheduler->plans[scheduler->oldest_plan];
    for (uint32_t i = 0; i < plan->step.sequence_count; i++) {
        plan->members[i]->steps_in_flight--;
        emit_finish_if_due(scheduler, plan->members[i]);
    }
    scheduler->oldest_plan = (scheduler->oldest_plan + 1) % MAX_STEPS_IN_FLIGHT;
    scheduler->steps_in_flight--;
}

void scheduler_commit(struct scheduler *scheduler, const struct token_result *results)
{
    CHECK(scheduler->steps_in_flight > 0);
    const struct step_plan *plan = &scheduler->plans[scheduler->oldest_plan];
    for (uint32_t i = 0; i < plan->step.output_count; i++) {
        const struct step_output *output = &plan->step.outputs[i];
        take_result(scheduler, plan->members[output->sequence], output, &results[i]);
    }
    retire_oldest_step(scheduler);
}

void scheduler_abort(struct scheduler *scheduler, enum finish_reason reason)
{
    for (size_t state = 0; state < SEQUENCE_STATE_COUNT; state++)
        while (scheduler->queues[state])
            end(scheduler, scheduler->queues[state], reason);
    while (scheduler->steps_in_flight > 0)
        retire_oldest_step(scheduler);
}
