/* One prompt to continue, and the events that answer it: token ids and numbers, never text. */
#pragma once

#include "base/text.h"
#include "kernels/step.h"

enum {
    MAX_LOGIT_BIASES = 1024,
    MAX_STOP_TOKENS = MAX_STEP_BIASES - MAX_LOGIT_BIASES,
    MAX_CACHE_SALT_BYTES = 1024,
};

struct grammar;
struct sequence;

/* Whoever submits this has validated it: ids are below the vocabulary's size, the prompt is not
 * empty, and prompt_length + max_tokens is within the context. */
struct generation {
    const uint32_t *prompt;
    uint32_t prompt_length;
    uint32_t max_tokens; /* may be 0 */
    uint32_t min_tokens; /* stop tokens are banned until the reply has this many */
    struct sampling sampling;
    const struct logit_bias *biases; /* no token twice */
    uint32_t bias_count;
    const uint32_t *stop_tokens; /* with the model's end tokens, unless those are ignored */
    uint32_t stop_token_count;
    /* NULL, or what the reply must follow. Borrowed for the call: the sequence has its own matcher.
     * Its lexicon must outlive the engine, and its end tokens must be among the stop tokens. If it
     * allows only stop tokens, one of them ends the reply even before `min_tokens`. */
    struct grammar *grammar;
    bool wants_logprobs;
    bool scores_prompt;     /* needs wants_logprobs */
    uint32_t top_count;     /* at most MAX_TOP_LOGPROBS and the vocabulary's size */
    struct text cache_salt; /* only those with equal salts share cached prefixes */
    int64_t priority;       /* the lower goes first */
};

enum event_kind {
    EVENT_PROMPT_SCORE, /* one for each prompt token but the first, in order, before any token */
    EVENT_TOKEN,
    EVENT_FINISH,
};

enum finish_reason {
    FINISH_NONE,
    FINISH_STOP, /* on a stop token */
    FINISH_LENGTH,
    FINISH_CANCELLED,
    FINISH_NOT_FINITE,    /* this sequence's logits held NaN or an infinity */
    FINISH_GRAMMAR_STUCK, /* its grammar allows no token: see MASK_STUCK */
    FINISH_ENGINE_FAILED,
};

struct generation_event {
    void *owner;
    enum event_kind kind;
    /* Set in EVENT_FINISH, and already in the EVENT_TOKEN that ends the reply: with FINISH_STOP,
     * that token is the stop token. */
    enum finish_reason finish;
    uint32_t cached_tokens; /* of the prompt, found in the cache when the sequence first started */
    struct token_result result; /* not in EVENT_FINISH */
    uint64_t first_step_ns;     /* in the engine's EVENT_FINISH: by CLOCK_MONOTONIC, or 0 if none */
};
