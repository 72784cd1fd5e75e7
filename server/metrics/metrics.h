/* What the server counts, under vLLM's names. As in vLLM, each choice is one "request". All on the
 * loop's thread; times are by uv_hrtime(), which is CLOCK_MONOTONIC. */
#pragma once

#include "scheduler/engine.h"
#include "server/metrics/prometheus.h"

enum outcome { OUTCOME_STOP, OUTCOME_LENGTH, OUTCOME_ABORT, OUTCOME_ERROR, OUTCOME_COUNT };

enum histogram_id {
    HISTOGRAM_FIRST_TOKEN,
    HISTOGRAM_BETWEEN_TOKENS,
    HISTOGRAM_TIME_PER_TOKEN,
    HISTOGRAM_END_TO_END,
    HISTOGRAM_QUEUE,
    HISTOGRAM_INFERENCE,
    HISTOGRAM_PREFILL,
    HISTOGRAM_DECODE,
    HISTOGRAM_PROMPT_TOKENS,
    HISTOGRAM_REPLY_TOKENS,
    HISTOGRAM_MAX_TOKENS,
    HISTOGRAM_LONGEST_CHOICE,
    HISTOGRAM_CHOICES,
    HISTOGRAM_COUNT,
};

struct metrics {
    uint64_t open_choice_count; /* waiting or running */
    uint64_t prompt_tokens, reply_tokens;
    uint64_t outcomes[OUTCOME_COUNT];
    struct histogram histograms[HISTOGRAM_COUNT];
};

/* One choice's story. The caller sets the first four members. */
struct choice_record {
    uint64_t arrival_ns, queued_ns;
    uint32_t prompt_tokens, max_tokens;
    uint64_t first_token_ns, last_token_ns;
    uint32_t reply_tokens;
};

void metrics_init(struct metrics *metrics, uint32_t max_model_len);

/* Each choice that is opened must end in one of the two ways below. */
void metrics_open_choices(struct metrics *metrics, uint32_t count);
void metrics_count_token(struct metrics *metrics, struct choice_record *record, uint64_t now_ns);
/* For a choice that came to its end. `first_step_ns` is 0 if it needed no step. */
void metrics_finish_choice(struct metrics *metrics, const struct choice_record *record,
                           enum finish_reason finish, uint64_t first_step_ns, uint64_t now_ns);
/* For those that did not. */
void metrics_close_choices(struct metrics *metrics, uint32_t count, enum outcome outcome);
/* Once for each prompt of a whole reply. */
void metrics_finish_prompt(struct metrics *metrics, uint32_t choice_count,
                           uint32_t most_reply_tokens);

/* Appends the page. It does not wait for the engine. */
void metrics_write(const struct metrics *metrics, struct engine *engine, struct text model_name,
                   struct buffer *out);
