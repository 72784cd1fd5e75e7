#include "scheduler/step_plan.h"

#include <stdlib.h>
#include <string.h>

#include "model/grammar/matcher.h"

bool step_plan_init(struct step_plan *plan, uint32_t max_sequences, uint32_t max_rows,
                    size_t max_page_updates, uint32_t vocab_size)
{
    uint32_t mask_words = token_mask_words(vocab_size);
    struct step step = {
        .sequences = calloc(max_sequences, sizeof(struct step_sequence)),
        .tokens = calloc(max_rows, sizeof(uint32_t)),
        .outputs = calloc(max_rows, sizeof(struct step_output)),
        .biases = calloc((size_t)max_sequences * MAX_STEP_BIASES, sizeof(struct logit_bias)),
        .page_updates = calloc(max_page_updates, sizeof(struct page_update)),
        .masks = calloc((size_t)max_sequences * mask_words, sizeof(uint32_t)),
    };
    *plan = (struct step_plan){.step = step,
                               .members = calloc(max_sequences, sizeof(struct sequence *)),
                               .mask_words = mask_words};
    return step.sequences && step.tokens && step.outputs && step.biases && step.page_updates &&
           step.masks && plan->members;
}

void step_plan_release(struct step_plan *plan)
{
    free(plan->step.sequences);
    free(plan->step.tokens);
    free(plan->step.outputs);
    free(plan->step.biases);
    free(plan->step.page_updates);
    free(plan->step.masks);
    free(plan->members);
}

void step_plan_clear(struct step_plan *plan)
{
    struct step *step = &plan->step;
    step->sequence_count = step->row_count = step->output_count = 0;
    step->bias_count = step->page_update_count = step->mask_word_count = 0;
    plan->mask_steps = 0;
    plan->feeds_matchers = false;
}

/* For the row that was added last. */
static struct step_output *add_output(struct step *step, const struct generation *request,
                                      uint32_t target)
{
    struct step_output *output = &step->outputs[step->output_count++];
    *output = (struct step_output){
        .row = step->row_count - 1,
        .sequence = step->sequence_count - 1,
        .target = target,
        .wants_logprobs = request->wants_logprobs,
        .top_count = request->wants_logprobs ? request->top_count : 0,
    };
    return output;
}

static void add_row(struct step *step, struct sequence *sequence)
{
    const struct generation *request = &sequence->request;
    uint32_t position = sequence->computed++;
    step->tokens[step->row_count++] =
        position < sequence->length ? sequence->tokens[position] : TOKEN_LAST_SAMPLED;
    /* A position that is computed again was scored the first time. */
    if (request->scores_prompt && position == sequence->planned_scores &&
        position + 1 < request->prompt_length) {
        add_output(step, request, sequence->tokens[position + 1]);
        sequence->planned_scores++;
    }
}

/* A sequence that is stuck ends when this output comes back, and so after its prompt's scores. */
static void add_mask(struct step_plan *plan, struct sequence *sequence, struct step_output *output)
{
    struct step *step = &plan->step;
    plan->feeds_matchers = true;
    if (!sequence->is_stuck)
        sequence->is_stuck =
            matcher_mask(sequence->matcher, step->masks + step->mask_word_count) == MASK_STUCK;
    plan->mask_steps += matcher_collect_steps(sequence->matcher);
    if (sequence->is_stuck) return;
    output->has_mask = true;
    output->first_mask_word = step->mask_word_count;
    step->mask_word_count += plan->mask_words;
}

static void add_sample(struct step_plan *plan, struct sequence *sequence)
{
    struct step *step = &plan->step;
    const struct generation *request = &sequence->request;
    bool is_early = sequence->planned_length - request->prompt_length < request->min_tokens;
    struct step_output *output = add_output(step, request, TOKEN_TO_SAMPLE);
    output->sampling = request->sampling;
    output->first_bias = step->bias_count;
    output->bias_count = is_early ? sequence->early_bias_count : request->bias_count;
    memcpy(step->biases + step->bias_count, is_early ? sequence->early_biases : request->biases,
           output->bias_count * sizeof *step->biases);
    step->bias_count += output->bias_count;
    if (sequence->matcher) add_mask(plan, sequence, output);
    sequence->planned_length++;
}

void step_plan_add(struct step_plan *plan, struct kv_cache *cache, struct sequence *sequence,
                   uint32_t token_count)
{
    struct step *step = &plan->step;
    plan->members[step->sequence_count] = sequence;
    step->sequences[step->sequence_count++] = (struct step_sequence){
        .slot = sequence->slot,
        .position = sequence->computed,
        .token_count = token_count,
        .prompt_length = sequence->request.prompt_length,
        .counts_tokens = sampling_has_penalties(&sequence->request.sampling),
        .skipped_tokens = sequence->is_new_in_slot ? sequence->tokens : NULL,
    };
    kv_extend(cache, sequence->slot, sequence->computed + token_count, step);
    for (uint32_t i = 0; i < token_count; i++)
        add_row(step, sequence);
    if (sequence->computed == sequence->planned_length) add_sample(plan, sequence);
    sequence_publish(sequence, cache);
    sequence->is_new_in_slot = false;
    sequence->steps_in_flight++;
}
