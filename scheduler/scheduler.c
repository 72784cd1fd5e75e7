#include "scheduler/scheduler.h"

#include "base/check.h"

bool scheduler_init(struct scheduler *scheduler, const struct scheduler_limits *limits,
                    uint32_t vocab_size, uint64_t secret, struct event_sink sink)
{
    CHECK(limits->max_rows >= limits->max_sequences);
    CHECK(limits->page_count >= kv_footprint(&limits->layout, limits->max_context));
    *scheduler = (struct scheduler){.limits = *limits, .sink = sink};
    size_t max_page_updates =
        limits->layout.table_count * step_page_update_limit(limits->max_rows, limits->max_context);
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        if (!step_plan_init(&scheduler->plans[i], limits->max_sequences, limits->max_rows,
                            max_page_updates, vocab_size))
            return false;
    struct kv_options options = {
        .layout = limits->layout,
        .slot_count = limits->max_sequences,
        .page_count = limits->page_count,
        .max_context = limits->max_context,
        .max_salt_bytes = MAX_CACHE_SALT_BYTES,
        .caches_prefixes = limits->caches_prefixes,
        .secret = secret,
    };
    return kv_cache_init(&scheduler->cache, &options);
}

void scheduler_release(struct scheduler *scheduler)
{
    for (size_t i = 0; i < MAX_STEPS_IN_FLIGHT; i++)
        step_plan_release(&scheduler->plans[i]);
    kv_cache_release(&scheduler->cache);
}

/* The life of a sequence */

static bool has_slot(const struct sequence *sequence)
{
    return sequence->state == SEQUENCE_RUNNING || sequence->state == SEQUENCE_PAUSED_IN_SLOT;
}

static void emit_finish_if_due(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->finish == FINISH_NONE || sequence->steps_in_flight > 0) return;
    struct generation_event event = {.owner = sequence->owner,
                                     .kind = EVENT_FINISH,
                                     .finish = sequence->finish,
                                     .cached_tokens = sequence->cached_tokens};
    scheduler->sink.emit(scheduler->sink.context, sequence, &event);
}

static void end(struct scheduler *scheduler, struct sequence *sequence, enum finish_reason reason)
{
    if (has_slot(sequence)) sequence_leave_slot(sequence, &scheduler->cache);
    queues_remove(&scheduler->queues, sequence);
    sequence->finish = reason;
    emit_finish_if_due(scheduler, sequence);
}

void scheduler_add(struct scheduler *scheduler, struct sequence *sequence)
{
    CHECK(sequence_position_limit(sequence) < scheduler->limits.max_context);
    sequence->arrival = scheduler->arrival_count++;
    queues_add(&scheduler->queues, sequence, SEQUENCE_WAITING);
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
    if (state != sequence->state) queues_move(&scheduler->queues, sequence, state);
}

void scheduler_take_slot_from(struct scheduler *scheduler, struct sequence *sequence)
{
    sequence_leave_slot(sequence, &scheduler->cache);
    queues_move(&scheduler->queues, sequence,
                sequence->state == SEQUENCE_RUNNING ? SEQUENCE_WAITING : SEQUENCE_PAUSED);
}

/* Committing */

/* Any page that it read may be the cause, even if it has ended meanwhile. */
static void take_not_finite(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->finish == FINISH_NONE && sequence->cache_use == CACHE_USED) {
        if (has_slot(sequence)) scheduler_take_slot_from(scheduler, sequence);
        sequence_suspect_cache(sequence);
    } else if (sequence->finish == FINISH_NONE) {
        end(scheduler, sequence, FINISH_NOT_FINITE);
    }
    kv_forget(&scheduler->cache, sequence_prefix(sequence, sequence->length));
}

static void take_result(struct scheduler *scheduler, struct sequence *sequence,
                        const struct step_output *output, const struct token_result *result)
{
    if (sequence->cache_use == CACHE_SUSPECTED) return;
    if (result->chosen.token == TOKEN_INVALID) {
        take_not_finite(scheduler, sequence);
        return;
    }
    if (sequence->finish != FINISH_NONE) return; /* maybe while this step was in flight */
    if (output->target == TOKEN_TO_SAMPLE && sequence->is_stuck) {
        end(scheduler, sequence, FINISH_GRAMMAR_STUCK);
        return;
    }
    struct generation_event event = {
        .owner = sequence->owner, .cached_tokens = sequence->cached_tokens, .result = *result};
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
        while (scheduler->queues.first[state])
            end(scheduler, scheduler->queues.first[state], reason);
    while (scheduler->steps_in_flight > 0)
        retire_oldest_step(scheduler);
}
