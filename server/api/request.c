#include "server/api/request.h"

#include <stdlib.h>

#include "server/api/sampling_fields.h"

enum { RANDOM_SEED = -1 };

/* Fields of OpenAI, vLLM and llama-server that would change the result. */
static const char *const UNSUPPORTED[] = {"suffix",
                                          "guided_regex",
                                          "guided_choice",
                                          "guided_grammar",
                                          "structural_tag",
                                          "grammar",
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
                                          NULL};

static bool check_supported(const struct request *request, const json_t *body,
                            struct refusal *refusal)
{
    uint32_t best_of = 1;
    if (!refuse_fields(body, UNSUPPORTED, refusal) ||
        !field_count(body, "best_of", 1, UINT32_MAX, &best_of, refusal))
        return false;
    return best_of <= request->choices_per_prompt ||
           REFUSE(refusal, "best_of", "best_of above n is not supported");
}

static bool read_lengths(struct request *request, const json_t *body, struct refusal *refusal)
{
    request->max_tokens_is_default =
        !field(body, "max_tokens") && !field(body, "max_completion_tokens");
    return field_count(body, "max_tokens", 0, UINT32_MAX, &request->max_tokens, refusal) &&
           field_count(body, "max_completion_tokens", 0, UINT32_MAX, &request->max_tokens,
                       refusal) &&
           field_count(body, "min_tokens", 0, request->max_tokens, &request->min_tokens, refusal);
}

static bool read_seed(struct request *request, const json_t *body, uint64_t random_seed,
                      struct refusal *refusal)
{
    int64_t seed = RANDOM_SEED;
    if (!field_integer(body, "seed", INT64_MIN, INT64_MAX, &seed, refusal)) return false;
    request->seed = seed == RANDOM_SEED ? random_seed : (uint64_t)seed;
    return true;
}

static bool add_stop_string(struct request *request, const json_t *stop,
                            const struct served_model *model, struct refusal *refusal)
{
    if (!json_is_string(stop))
        return REFUSE(refusal, "stop", "stop must be a string or a list of strings");
    struct text text = json_text(stop);
    if (text.length == 0) return true;
    if (text.length > MAX_STOP_BYTES)
        return REFUSE(refusal, "stop", "a stop string may have at most %d bytes", MAX_STOP_BYTES);
    if (!require_tokenizer(model, "stop", refusal)) return false;
    return stop_strings_add(&request->stops, text) || REFUSE_NO_MEMORY(refusal);
}

static bool read_stop_strings(struct request *request, const json_t *body,
                              const struct served_model *model, struct refusal *refusal)
{
    const json_t *stop = field(body, "stop");
    if (!stop) return true;
    size_t count = json_is_array(stop) ? json_array_size(stop) : 1;
    uint32_t limit = model->settings->limits.max_stops;
    if (count > limit) return REFUSE(refusal, "stop", "stop may have at most %u strings", limit);
    for (size_t i = 0; i < count; i++)
        if (!add_stop_string(request, json_is_array(stop) ? json_array_get(stop, i) : stop, model,
                             refusal))
            return false;
    return true;
}

static bool check_stop_tokens(const struct request *request, struct refusal *refusal)
{
    if (request->stop_tokens.length / sizeof(uint32_t) > MAX_STOP_TOKENS)
        return REFUSE(refusal, "stop_token_ids",
                      "stop_token_ids and the model's end tokens may be at most %d together",
                      MAX_STOP_TOKENS);
    return !request->stop_tokens.failed || REFUSE_NO_MEMORY(refusal);
}

bool request_stop_at_end_tokens(struct request *request, const struct served_model *model,
                                struct refusal *refusal)
{
    request->stop_tokens.length = request->own_stop_token_count * sizeof(uint32_t);
    buffer_append_text(&request->stop_tokens, buffer_text(&model->end_tokens));
    return check_stop_tokens(request, refusal);
}

static bool read_stop_tokens(struct request *request, const json_t *body,
                             const struct served_model *model, struct refusal *refusal)
{
    const json_t *own = field(body, "stop_token_ids");
    bool ignore_eos = false;
    if (!field_bool(body, "ignore_eos", &ignore_eos, refusal) ||
        (own && !read_token_ids(own, "stop_token_ids", model->info->vocab_size,
                                &request->stop_tokens, refusal)))
        return false;
    request->own_stop_token_count = json_array_size(own);
    return ignore_eos ? check_stop_tokens(request, refusal)
                      : request_stop_at_end_tokens(request, model, refusal);
}

/* An empty salt is refused: its sender believes that it keeps them apart. */
static bool read_cache_salt(struct request *request, const json_t *body, struct refusal *refusal)
{
    const json_t *salt = field(body, "cache_salt");
    if (!salt) return true;
    if (json_string_length(salt) == 0 || json_string_length(salt) > MAX_CACHE_SALT_BYTES)
        return REFUSE(refusal, "cache_salt", "cache_salt must be a string of 1 to %d bytes",
                      MAX_CACHE_SALT_BYTES);
    buffer_append_text(&request->cache_salt, json_text(salt));
    return !request->cache_salt.failed || REFUSE_NO_MEMORY(refusal);
}

static bool read_streaming(struct request *request, const json_t *body, struct refusal *refusal)
{
    const json_t *options = field(body, "stream_options");
    if (options && !json_is_object(options))
        return REFUSE(refusal, "stream_options", "stream_options must be an object");
    return field_bool(body, "stream", &request->stream, refusal) &&
           field_bool(options, "include_usage", &request->include_usage, refusal) &&
           field_bool(options, "continuous_usage_stats", &request->continuous_usage, refusal);
}

bool request_read_common(struct request *request, const json_t *body,
                         const struct served_model *model, uint64_t seed, struct refusal *refusal)
{
    request->choices_per_prompt = 1;
    request->id_seed = seed;
    request->sampling = model->sampling;
    request->skip_special_tokens = true;
    return field_count(body, "n", 1, model->settings->limits.max_choices,
                       &request->choices_per_prompt, refusal) &&
           check_supported(request, body, refusal) && read_lengths(request, body, refusal) &&
           read_seed(request, body, seed, refusal) &&
           read_sampling(body, &request->sampling, refusal) &&
           read_logit_biases(body, model->info->vocab_size, &request->biases, refusal) &&
           read_stop_strings(request, body, model, refusal) &&
           read_stop_tokens(request, body, model, refusal) &&
           read_streaming(request, body, refusal) && read_cache_salt(request, body, refusal) &&
           field_integer(body, "priority", INT64_MIN, INT64_MAX, &request->priority, refusal) &&
           field_bool(body, "skip_special_tokens", &request->skip_special_tokens, refusal) &&
           field_bool(body, "include_stop_str_in_output", &request->include_stop_text, refusal) &&
           field_bool(body, "return_token_ids", &request->return_token_ids, refusal) &&
           field_bool(body, "return_tokens_as_token_ids", &request->name_tokens_by_id, refusal);
}

bool request_read_top_count(struct request *request, const json_t *body, const char *name,
                            const struct served_model *model, struct refusal *refusal)
{
    if (!field_count(body, name, 0, model->settings->limits.max_logprobs, &request->top_count,
                     refusal))
        return false;
    request->top_count = MIN(request->top_count, model->info->vocab_size);
    return true;
}

void request_free(struct request *request)
{
    for (uint32_t i = 0; i < request->prompt_count; i++)
        prompt_free(&request->prompts[i]);
    free(request->prompts);
    buffer_free(&request->biases);
    buffer_free(&request->stop_tokens);
    buffer_free(&request->cache_salt);
    stop_strings_free(&request->stops);
    json_decref(request->plan.functions);
    grammar_release(request->grammar);
    buffer_free(&request->repeated_fields);
    json_decref(request->tool_origins);
    *request = (struct request){0};
}

struct generation request_generation(const struct request *request,
                                     const struct served_model *model, uint32_t choice)
{
    const struct prompt *prompt = request_prompt(request, choice);
    struct generation generation = {
        .prompt = prompt_ids(prompt),
        .prompt_length = prompt_length(prompt),
        .max_tokens = MIN(request->max_tokens, model->info->max_model_len - prompt_length(prompt)),
        .min_tokens = request->min_tokens,
        .sampling = request->sampling,
        .biases = (const struct logit_bias *)request->biases.data,
        .bias_count = request->biases.length / sizeof(struct logit_bias),
        .stop_tokens = (const uint32_t *)request->stop_tokens.data,
        .stop_token_count = request->stop_tokens.length / sizeof(uint32_t),
        .grammar = request->grammar,
        .wants_logprobs = request->wants_logprobs,
        .scores_prompt = request->wants_logprobs && request->echo,
        .top_count = request->top_count,
        .cache_salt = buffer_text(&request->cache_salt),
        .priority = request->priority,
    };
    /* Not the prompt's index: a prompt in a list gets the same reply as it does alone. */
    generation.sampling.key = random_bits(request->seed, choice % request->choices_per_prompt);
    return generation;
}
