/* scheduler_plan(): who runs, who is preempted and who is admitted. */
#include "base/check.h"
#include "scheduler/scheduler.h"

/* A sequence is admitted only if it and all that run have room for this many more tokens. */
enum { HEADROOM_TOKENS = SLUICE_PAGE_TOKENS };

/* Preemption */

/* The one that has been paused longest, or else the last in rank. */
static struct sequence *next_victim(const struct scheduler *scheduler)
{
    struct sequence *paused = scheduler->queues.first[SEQUENCE_PAUSED_IN_SLOT];
    return paused ? paused : scheduler->queues.first[SEQUENCE_RUNNING]->prev;
}

static void preempt(struct scheduler *scheduler, struct sequence *sequence)
{
    scheduler_take_slot_from(scheduler, sequence);
    scheduler->preemption_count++;
}

/* Preempts until `page_count` pages are available. False if `sequence` itself would be next. If
 * it is the only one left, it gives up its fallbacks instead: the pool holds any footprint. */
static bool make_room(struct scheduler *scheduler, const struct sequence *sequence,
                      uint32_t page_count)
{
    while (kv_available_pages(&scheduler->cache) < page_count) {
        struct sequence *victim = next_victim(scheduler);
        if (victim != sequence) {
            preempt(scheduler, victim);
        } else if (sequence == scheduler->queues.first[SEQUENCE_RUNNING]) {
            kv_drop_fallbacks(&scheduler->cache, sequence->slot);
            CHECK(kv_available_pages(&scheduler->cache) >= page_count);
        } else {
            return false;
        }
    }
    return true;
}

/* The running */

/* The pages that a sequence lacks for its next token. */
static uint32_t pages_due(const struct scheduler *scheduler, const struct sequence *sequence)
{
    bool is_full = sequence->computed % SLUICE_PAGE_TOKENS == 0;
    return is_full && sequence_pending(sequence) > 0 ? scheduler->limits.layout.table_count : 0;
}

/* Adds up to `most_tokens`: those that fit in `page_count` more pages. Returns their number. */
static uint32_t add_what_fits(struct scheduler *scheduler, struct step_plan *plan,
                              struct sequence *sequence, uint32_t most_tokens, uint32_t page_count)
{
    uint32_t room = kv_reach(&scheduler->cache, sequence->slot, page_count) - sequence->computed;
    uint32_t token_count = MIN(MIN(sequence_pending(sequence), most_tokens), room);
    if (token_count == 0) return 0;
    uint64_t steps_before = plan->mask_steps;
    uint32_t words_before = plan->step.mask_word_count;
    step_plan_add(plan, &scheduler->cache, sequence, token_count);
    if (plan->step.mask_word_count > words_before)
        mask_turns_charge(&scheduler->mask_turns, &sequence->mask_turn,
                          plan->mask_steps - steps_before);
    return token_count;
}

static bool sits_out(struct scheduler *scheduler, const struct sequence *sequence)
{
    return sequence->matcher && sequence_pending(sequence) == 1 &&
           !mask_turns_ask(&scheduler->mask_turns, sequence->mask_turn);
}

/* Only a next token is worth a preemption; a chunk shrinks to the pages that are left. The last in
 * rank waits for room with the pages that it has. */
static void plan_running(struct scheduler *scheduler, struct step_plan *plan)
{
    struct sequence *const first = scheduler->queues.first[SEQUENCE_RUNNING];
    uint32_t prefill_budget = scheduler->limits.max_rows, reserved = 0;
    mask_turns_begin_step(&scheduler->mask_turns);
    const struct sequence *stalled = first;
    for (; stalled; stalled = stalled->next) {
        uint32_t due = pages_due(scheduler, stalled);
        if (due > 0 && !make_room(scheduler, stalled, reserved + due)) break;
        reserved += due;
        prefill_budget -= sequence_pending(stalled) == 1;
    }
    for (struct sequence *sequence = first; sequence != stalled; sequence = sequence->next) {
        bool is_prefill = sequence_pending(sequence) > 1;
        reserved -= pages_due(scheduler, sequence);
        if (sits_out(scheduler, sequence)) continue;
        uint32_t token_count =
            add_what_fits(scheduler, plan, sequence, is_prefill ? prefill_budget : 1,
                          kv_available_pages(&scheduler->cache) - reserved);
        if (is_prefill) prefill_budget -= token_count;
    }
}

/* Admission */

struct page_outlook {
    uint64_t promised; /* to the running */
    uint64_t paused;   /* the most that preempting the paused can make available */
};

/* The pages that a sequence lacks for its known tokens, its headroom and the fallbacks that it has
 * yet to pass, given those it has. */
static uint32_t pages_wanted(const struct scheduler *scheduler, const struct sequence *sequence,
                             uint32_t held)
{
    uint32_t positions =
        MIN(sequence->planned_length + HEADROOM_TOKENS, sequence_position_limit(sequence));
    const struct scheduler_limits *limits = &scheduler->limits;
    uint64_t footprint = kv_footprint(&limits->layout, positions);
    if (limits->caches_prefixes)
        footprint += kv_fallback_footprint(&limits->layout, sequence->computed / SLUICE_PAGE_TOKENS,
                                           positions / SLUICE_PAGE_TOKENS);
    footprint = MIN(footprint, limits->page_count);
    return footprint > held ? (uint32_t)(footprint - held) : 0;
}

static uint32_t pages_promised(const struct scheduler *scheduler, const struct sequence *running)
{
    return pages_wanted(scheduler, running, kv_held_pages(&scheduler->cache, running->slot));
}

static uint32_t most_pages_freed(const struct kv_cache *cache, const struct sequence *victim)
{
    return kv_held_pages(cache, victim->slot) + kv_fallback_pages(cache, victim->slot);
}

static struct page_outlook survey_pages(const struct scheduler *scheduler)
{
    struct sequence *const *first = scheduler->queues.first;
    struct page_outlook outlook = {0};
    for (const struct sequence *each = first[SEQUENCE_RUNNING]; each; each = each->next)
        outlook.promised += pages_promised(scheduler, each);
    for (const struct sequence *each = first[SEQUENCE_PAUSED_IN_SLOT]; each; each = each->next)
        outlook.paused += most_pages_freed(&scheduler->cache, each);
    return outlook;
}

/* Finds what a waiting sequence can skip, and preempts the paused until the rest fits. False if it
 * must wait. What it needed at its last try spares it a look-up in each step until then. */
static bool make_room_to_start(struct scheduler *scheduler, struct sequence *sequence,
                               uint32_t skippable, struct page_outlook *outlook,
                               struct kv_match *match)
{
    const struct kv_cache *cache = &scheduler->cache;
    if (outlook->promised + sequence->pages_to_start > kv_available_pages(cache) + outlook->paused)
        return false;
    for (;;) {
        *match = kv_find(cache, sequence_prefix(sequence, skippable));
        sequence->pages_to_start = pages_wanted(scheduler, sequence, match->busy_pages);
        uint64_t needed = outlook->promised + sequence->pages_to_start;
        if (needed <= kv_available_pages(cache) && kv_free_slots(cache) > 0) return true;
        struct sequence *victim = scheduler->queues.first[SEQUENCE_PAUSED_IN_SLOT];
        if (!victim || needed > kv_available_pages(cache) + outlook->paused) return false;
        outlook->paused -= most_pages_freed(cache, victim);
        preempt(scheduler, victim);
    }
}

static void note_cache_use(struct scheduler *scheduler, struct sequence *sequence)
{
    if (sequence->computed > 0) sequence->cache_use = CACHE_USED;
    if (sequence->cache_use == CACHE_SUSPECTED) sequence->cache_use = CACHE_AVOIDED;
    if (sequence->has_started) return;
    sequence->has_started = true;
    sequence->cached_tokens = sequence->computed;
    scheduler->cached_tokens += sequence->computed;
    if (scheduler->limits.caches_prefixes)
        scheduler->queried_tokens += sequence->request.prompt_length;
}

/* With `defers_mask` it stops before its last token, and waits for a turn among the costly. */
static void admit(struct scheduler *scheduler, struct step_plan *plan, struct sequence *sequence,
                  struct kv_match match, bool defers_mask)
{
    sequence->computed = match.blocks * SLUICE_PAGE_TOKENS;
    sequence->slot =
        kv_open(&scheduler->cache, sequence_prefix(sequence, sequence->request.prompt_length),
                match, &plan->step);
    sequence->is_new_in_slot = true;
    sequence->pages_to_start = 0;
    note_cache_use(scheduler, sequence);
    queues_move(&scheduler->queues, sequence, SEQUENCE_RUNNING);
    uint32_t most_tokens = MIN(scheduler->limits.max_rows - plan->step.row_count,
                               sequence_pending(sequence) - defers_mask);
    uint32_t token_count = add_what_fits(scheduler, plan, sequence, most_tokens,
                                         kv_available_pages(&scheduler->cache));
    CHECK(token_count > 0 || (defers_mask && match.blocks == 0));
    if (defers_mask) sequence->mask_turn = mask_turns_defer(&scheduler->mask_turns);
}

/* Nobody overtakes the first. If it was preempted, it may yet have to learn its last token. */
static struct sequence *next_candidate(const struct scheduler *scheduler,
                                       const struct step_plan *plan)
{
    struct sequence *const *first = scheduler->queues.first;
    struct sequence *sequence = first[SEQUENCE_WAITING];
    bool has_chance = sequence && sequence->steps_in_flight == 0 &&
                      plan->step.row_count < scheduler->limits.max_rows &&
                      (kv_free_slots(&scheduler->cache) > 0 || first[SEQUENCE_PAUSED_IN_SLOT]);
    return has_chance ? sequence : NULL;
}

/* Rows and pages are left only once every running prompt is planned to its end, and so published.
 * That is why requests which arrive together compute their common prefix once. Their first masks
 * have a budget of their own. */
static void plan_waiting(struct scheduler *scheduler, struct step_plan *plan)
{
    struct sequence *sequence = next_candidate(scheduler, plan);
    if (!sequence) return;
    struct page_outlook outlook = survey_pages(scheduler);
    uint32_t blocks_to_skip = step_skip_limit(scheduler->limits.max_context) / SLUICE_PAGE_TOKENS;
    uint64_t mask_step_limit = plan->mask_steps + MASK_BUDGET_STEPS;
    for (struct kv_match match; sequence; sequence = next_candidate(scheduler, plan)) {
        bool defers_mask = sequence->matcher && plan->mask_steps >= mask_step_limit;
        /* What is skipped counts against this step, so the sequence needs a row in it. */
        uint32_t skippable = sequence_skippable(sequence);
        if (defers_mask && skippable > 0) skippable--;
        if (!make_room_to_start(scheduler, sequence, skippable, &outlook, &match) ||
            match.blocks > blocks_to_skip)
            return;
        blocks_to_skip -= match.blocks;
        admit(scheduler, plan, sequence, match, defers_mask);
        outlook.promised += pages_promised(scheduler, sequence);
    }
}

static bool masks_await_tokens(const struct scheduler *scheduler)
{
    for (uint32_t i = 0; i < scheduler->steps_in_flight; i++)
        if (scheduler->plans[(scheduler->oldest_plan + i) % MAX_STEPS_IN_FLIGHT].feeds_matchers)
            return true;
    return false;
}

const struct step *scheduler_plan(struct scheduler *scheduler)
{
    CHECK(scheduler->steps_in_flight < MAX_STEPS_IN_FLIGHT);
    if (masks_await_tokens(scheduler)) return NULL;
    uint32_t index = (scheduler->oldest_plan + scheduler->steps_in_flight) % MAX_STEPS_IN_FLIGHT;
    struct step_plan *plan = &scheduler->plans[index];
    step_plan_clear(plan);
    plan_running(scheduler, plan);
    /* Those for whom a round of masks went on may have left. Then the next round starts now. */
    if (plan->step.row_count == 0) plan_running(scheduler, plan);
    plan_waiting(scheduler, plan);
    if (plan->step.row_count == 0) return NULL;
    for (uint32_t i = 0; i < plan->step.sequence_count; i++)
        kv_slide(&scheduler->cache, plan->members[i]->slot, plan->members[i]->computed);
    scheduler->steps_in_flight++;
    return &plan->step;
}
