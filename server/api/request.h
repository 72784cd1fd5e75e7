/* The one internal form of a request to generate, whichever dialect it came in. A worker builds and
 * validates it, and it does not change afterwards. */
#pragma once

#include "server/api/prompt.h"
#include "server/api/stop_strings.h"

struct request {
    struct prompt *prompts;
    uint32_t prompt_count;
    uint64_t prompt_tokens, prompt_bytes; /* sums over the prompts */
    uint32_t choices_per_prompt;          /* choice c continues prompt c / choices_per_prompt */

    uint32_t max_tokens, min_tokens;
    bool max_tokens_is_default; /* so it shrinks to fit the context */
    uint64_t seed;
    struct sampling sampling;
    struct buffer biases;      /* struct logit_bias */
    struct buffer stop_tokens; /* uint32_t: the request's own first, then the model's */
    uint32_t own_stop_token_count;
    struct stop_strings stops;
    struct buffer cache_salt;
    int64_t priority;

    bool wants_logprobs;
    uint32_t top_count;
    bool echo, skip_special_tokens, include_stop_text;
    bool return_token_ids, name_tokens_by_id;
    bool stream, include_usage, continuous_usage;
    uint64_t expected_reply_bytes; /* 0 for a stream */

    struct reply_plan plan;  /* its `functions` are the request's own */
    struct grammar *grammar; /* or NULL */
    uint64_t id_seed;        /* never the client's, so that ids differ from one reply to the next */

    /* For the Responses API. */
    struct buffer repeated_fields; /* JSON members that a reply has as the request had them */
    json_t *tool_origins; /* by function: the tool's `type`, its own `name`, and any `namespace` */
};

/* Reads the fields that OpenAI's dialects share, into a request that is zeroed but for the default
 * of `max_tokens`. `seed` is random. The request must be freed even after a refusal. */
MUST_USE bool request_read_common(struct request *request, const json_t *body,
                                  const struct served_model *model, uint64_t seed,
                                  struct refusal *refusal);

/* Reads how many of the best tokens are to have logprobs from the field `name`. */
MUST_USE bool request_read_top_count(struct request *request, const json_t *body, const char *name,
                                     const struct served_model *model, struct refusal *refusal);
/* Undoes `ignore_eos`. */
MUST_USE bool request_stop_at_end_tokens(struct request *request, const struct served_model *model,
                                         struct refusal *refusal);

/* These come last, as they check the prompt against the other fields. Refusals name `name`. */
MUST_USE bool request_add_text(struct request *request, const struct served_model *model,
                               struct text text, bool add_special_tokens, const char *name,
                               struct refusal *refusal);
MUST_USE bool request_add_ids(struct request *request, const struct served_model *model,
                              const json_t *ids, const char *name, struct refusal *refusal);
MUST_USE bool request_add_marked(struct request *request, const struct served_model *model,
                                 const struct marked_text *text, const char *name,
                                 struct refusal *refusal);
/* Always false. For a prompt of more than `max_bytes`, which cannot fit in the context. */
bool refuse_long_text(const struct served_model *model, size_t max_bytes, const char *name,
                      struct refusal *refusal);
/* A reply that is not streamed sits in memory whole. Sets `expected_reply_bytes`. */
MUST_USE bool request_check_reply_size(struct request *request, const struct served_model *model,
                                       uint32_t logprob_bytes, struct refusal *refusal);

void request_free(struct request *request);

static inline uint32_t request_choice_count(const struct request *request)
{
    return request->prompt_count * request->choices_per_prompt;
}

static inline const struct prompt *request_prompt(const struct request *request, uint32_t choice)
{
    return &request->prompts[choice / request->choices_per_prompt];
}

/* For the id of a choice's tool call or other item. */
static inline uint64_t request_item_id(const struct request *request, uint32_t choice,
                                       uint32_t index)
{
    return random_bits(~request->id_seed, (uint64_t)choice << 32 | index);
}

/* What the engine is to run for one choice. It borrows from the request. */
struct generation request_generation(const struct request *request,
                                     const struct served_model *model, uint32_t choice);
