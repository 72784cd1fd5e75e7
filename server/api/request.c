#include "server/api/request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/api/sampling_fields.h"

enum {
    RANDOM_SEED = -1,
    /* Over all choices. It bounds what one request can make the loop copy and spell. */
    MAX_PROMPT_TOKENS = 1 << 22,
};

/* Clients recognise an overflow by the code, or by how the message starts. */
#define REFUSE_OVERFLOW(refusal, name, model, format, ...)                                         \
    REFUSE_WITH(refusal, 400, name, "context_length_exceeded",                                     \
                "This model's maximum context length is %u tokens. However, " format,              \
                (model)->info->max_model_len, __VA_ARGS__)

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

static bool read_stop_tokens(struct request *request, const json_t *body,
                             const struct served_model *model, struct refusal *refusal)
{
    struct buffer *tokens = &request->stop_tokens;
    const json_t *own = field(body, "stop_token_ids");
    bool ignore_eos = false;
    if (!field_bool(body, "ignore_eos", &ignore_eos, refusal) ||
        (own && !read_token_ids(own, "stop_token_ids", model->info->vocab_size, tokens, refusal)))
        return false;
    request->own_stop_token_count = json_array_size(own);
    if (!ignore_eos) buffer_append_text(tokens, buffer_text(&model->end_tokens));
    if (tokens->length / sizeof(uint32_t) > MAX_STOP_TOKENS)
        return REFUSE(refusal, "stop_token_ids",
                      "stop_token_ids and the model's end tokens may be at most %d together",
                      MAX_STOP_TOKENS);
    return !tokens->failed || REFUSE_NO_MEMORY(refusal);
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
    request->sampling = model->sampling;
    request->skip_special_tokens = true;
    return field_count(body, "n", 1, model->settings->limits.max_choices,
                       &request->choices_per_prompt, refusal) &&
           read_lengths(request, body, refusal) && read_seed(request, body, seed, refusal) &&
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

static struct prompt *new_prompt(struct request *request)
{
    struct prompt *prompts =
        reallocarray(request->prompts, request->prompt_count + 1, sizeof *prompts);
    if (!prompts) return NULL;
    request->prompts = prompts;
    prompts[request->prompt_count] = (struct prompt){0};
    return &prompts[request->prompt_count++];
}

static bool check_length(const struct request *request, const struct served_model *model,
                         uint32_t length, const char *name, struct refusal *refusal)
{
    if (length == 0) return REFUSE(refusal, name, "%s must have at least one token", name);
    uint64_t wanted =
        request->max_tokens_is_default ? MAX(request->min_tokens, 1) : request->max_tokens;
    if (length + wanted <= model->info->max_model_len) return true;
    return REFUSE_OVERFLOW(
        refusal, length >= model->info->max_model_len ? name : "max_tokens", model,
        "you requested %" PRIu64 " tokens (%u in the prompt and %" PRIu64 " for the completion)",
        length + wanted, length, wanted);
}

/* Adds `prompt` to the request's sums, and checks those. */
static bool count_prompt(struct request *request, const struct served_model *model,
                         const struct prompt *prompt, const char *name, struct refusal *refusal)
{
    request->prompt_tokens += prompt_length(prompt);
    request->prompt_bytes += prompt->ids.length + prompt->text.length + prompt->offsets.length;
    const struct request_limits *limits = &model->settings->limits;
    if (request_choice_count(request) > limits->max_choices)
        return REFUSE(refusal, name, "the count of prompts in %s, times n, may be at most %u", name,
                      limits->max_choices);
    uint32_t max_tokens = MAX(MAX_PROMPT_TOKENS, model->info->max_model_len);
    if (request->prompt_tokens * request->choices_per_prompt > max_tokens)
        return REFUSE(refusal, name, "the count of tokens in %s, times n, may be at most %u", name,
                      max_tokens);
    if (request->echo &&
        request->prompt_bytes * request->choices_per_prompt > limits->max_reply_bytes)
        return REFUSE(refusal, "echo", "the echo would be over the limit of %" PRIu64 " bytes",
                      limits->max_reply_bytes);
    return true;
}

static bool check_vocabulary(const struct prompt *prompt, const struct served_model *model,
                             const char *name, struct refusal *refusal)
{
    for (uint32_t i = 0; i < prompt_length(prompt); i++)
        if (prompt_ids(prompt)[i] >= model->info->vocab_size)
            return REFUSE(refusal, name, "%s holds token %u, for which the model has no embedding",
                          name, prompt_ids(prompt)[i]);
    return true;
}

bool request_add_text(struct request *request, const struct served_model *model, struct text text,
                      bool add_special_tokens, const char *name, struct refusal *refusal)
{
    if (!require_tokenizer(model, name, refusal)) return false;
    if (text.length > model->info->max_model_len * tokenizer_longest_token(model->tokenizer))
        return REFUSE_OVERFLOW(refusal, name, model, "the prompt's %zu bytes make more than that",
                               text.length);
    struct prompt *prompt = new_prompt(request);
    if (!prompt) return REFUSE_NO_MEMORY(refusal);
    return prompt_tokenize(prompt, model, text, add_special_tokens, name, refusal) &&
           check_length(request, model, prompt_length(prompt), name, refusal) &&
           check_vocabulary(prompt, model, name, refusal) &&
           (!request->echo || prompt_keep_text(prompt, model, text, add_special_tokens, refusal)) &&
           count_prompt(request, model, prompt, name, refusal);
}

bool request_add_ids(struct request *request, const struct served_model *model, const json_t *ids,
                     const char *name, struct refusal *refusal)
{
    struct prompt *prompt = new_prompt(request);
    if (!prompt) return REFUSE_NO_MEMORY(refusal);
    return read_token_ids(ids, name, model->info->vocab_size, &prompt->ids, refusal) &&
           check_length(request, model, prompt_length(prompt), name, refusal) &&
           (!request->echo || prompt_detokenize(prompt, model, name, refusal)) &&
           count_prompt(request, model, prompt, name, refusal);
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
