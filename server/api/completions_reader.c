/* Reads the body of POST /v1/completions. */
#include <inttypes.h>

#include "server/api/completions.h"

enum {
    DEFAULT_MAX_TOKENS = 16,
    /* About how much JSON a reply takes. */
    CHOICE_BYTES = 128,
    TOKEN_BYTES = 12,
    LOGPROB_BYTES = 28,
};

/* Fields of OpenAI, vLLM and llama-server that would change the result. */
static const char *const UNSUPPORTED[] = {
    "suffix",
    "structured_outputs",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "structural_tag",
    "grammar",
    "json_schema",
    "prompt_logprobs",
    "logprob_token_ids",
    "prompt_embeds",
    "use_beam_search",
    "allowed_token_ids",
    "bad_words",
    "truncate_prompt_tokens",
    "n_predict",
    "logits_processors",
    "repetition_detection",
};

/* Clients send false and empty values for features that they do not use. */
static bool asks_for_something(const json_t *value)
{
    if (json_is_string(value)) return json_string_length(value) > 0;
    if (json_is_array(value)) return json_array_size(value) > 0;
    if (json_is_object(value)) return json_object_size(value) > 0;
    return value && !json_is_false(value);
}

static bool check_supported(const struct request *request, const json_t *body,
                            struct refusal *refusal)
{
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++)
        if (asks_for_something(field(body, UNSUPPORTED[i])))
            return REFUSE(refusal, UNSUPPORTED[i], "%s is not supported", UNSUPPORTED[i]);
    const json_t *format = field(body, "response_format");
    if (asks_for_something(format) &&
        !text_equal(json_text(field(format, "type")), text_of("text")))
        return REFUSE(refusal, "response_format",
                      "a response_format whose type is not text is not supported");
    uint32_t best_of = 1;
    if (!field_count(body, "best_of", 1, UINT32_MAX, &best_of, refusal)) return false;
    return best_of <= request->choices_per_prompt ||
           REFUSE(refusal, "best_of", "best_of above n is not supported");
}

static bool read_logprobs(struct request *request, const json_t *body,
                          const struct served_model *model, struct refusal *refusal)
{
    const json_t *logprobs = field(body, "logprobs");
    if (!logprobs || json_is_false(logprobs)) return true;
    if (!field_count(body, "logprobs", 0, model->settings->limits.max_logprobs, &request->top_count,
                     refusal))
        return false;
    request->wants_logprobs = true;
    request->top_count = MIN(request->top_count, model->info->vocab_size);
    return true;
}

static bool add_prompt(struct request *request, const json_t *prompt,
                       const struct served_model *model, bool add_special_tokens,
                       struct refusal *refusal)
{
    if (json_is_array(prompt)) return request_add_ids(request, model, prompt, "prompt", refusal);
    if (json_is_string(prompt))
        return request_add_text(request, model, json_text(prompt), add_special_tokens, "prompt",
                                refusal);
    return REFUSE(refusal, "prompt",
                  "prompt must be a string, a list of token ids, or a list of either");
}

static bool read_prompts(struct request *request, const json_t *body,
                         const struct served_model *model, struct refusal *refusal)
{
    bool add_special_tokens = true;
    if (!field_bool(body, "add_special_tokens", &add_special_tokens, refusal)) return false;
    const json_t *prompt = field(body, "prompt");
    const json_t *first = json_array_get(prompt, 0);
    if (!json_is_string(first) && !json_is_array(first))
        return add_prompt(request, prompt, model, add_special_tokens, refusal);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (!add_prompt(request, json_array_get(prompt, i), model, add_special_tokens, refusal))
            return false;
    return true;
}

/* A reply that is not streamed sits in memory whole. */
static bool check_reply_size(struct request *request, const struct served_model *model,
                             struct refusal *refusal)
{
    if (request->stream) return true;
    uint64_t choices = request_choice_count(request);
    uint64_t tokens = choices * MIN(request->max_tokens, model->info->max_model_len);
    if (request->echo || request->return_token_ids)
        tokens += request->prompt_tokens * request->choices_per_prompt;
    uint32_t logprobs = request->wants_logprobs ? request->top_count + 2 : 0;
    uint64_t bytes = choices * CHOICE_BYTES + tokens * (TOKEN_BYTES + logprobs * LOGPROB_BYTES);
    request->expected_reply_bytes = bytes;
    uint64_t limit = model->settings->limits.max_reply_bytes;
    if (bytes <= limit) return true;
    const char *name = request->wants_logprobs ? "logprobs" : "max_tokens";
    return REFUSE(refusal, name,
                  "the reply could take about %" PRIu64 " bytes, over the limit of %" PRIu64
                  ": stream it, or lower %s or the count of choices",
                  bytes, limit, name);
}

bool completions_read(struct request *request, const json_t *body, const struct served_model *model,
                      uint64_t random_seed, struct refusal *refusal)
{
    request->max_tokens = model->max_tokens ? model->max_tokens : DEFAULT_MAX_TOKENS;
    return request_read_common(request, body, model, random_seed, refusal) &&
           check_supported(request, body, refusal) &&
           field_bool(body, "echo", &request->echo, refusal) &&
           read_logprobs(request, body, model, refusal) &&
           read_prompts(request, body, model, refusal) && check_reply_size(request, model, refusal);
}
