/* Writes sequences into a `struct step`, and remembers which they were. */
#pragma once

#include "scheduler/sequence.h"

struct step_plan {
    struct step step;
    struct sequence **members; /* one for each of step.sequences */
    uint32_t mask_words;       /* in each mask */
    uint64_t mask_steps;       /* the work that its masks took */
    bool feeds_matchers;       /* it samples a token that a later mask depends on */
};

/* False if memory ran out. Call step_plan_release() even then. */
MUST_USE bool step_plan_init(struct step_plan *plan, uint32_t max_sequences, uint32_t max_rows,
                             size_t max_page_updates, uint32_t vocab_size);
void step_plan_release(struct step_plan *plan);

void step_plan_clear(struct step_plan *plan);

/* Adds the sequence's next `token_count` pending positions and counts them as computed. Takes the
 * pages that they need, which must be available, and publishes those that they fill. */
void step_plan_add(struct step_plan *plan, struct kv_cache *cache, struct sequence *sequence,
                   uint32_t token_count);
