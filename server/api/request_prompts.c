/* Adds prompts to a request, and checks it against the limits on size. */
#include <inttypes.h>
#include <stdlib.h>

#include "server/api/request.h"

enum {
    /* Over all choices. It bounds what one request can make the loop copy and spell. */
    MAX_PROMPT_TOKENS = 1 << 22,
    /* About how much JSON a reply takes. */
    CHOICE_BYTES = 128,
    TOKEN_BYTES = 12,
    /* Where `max_tokens` is only what the context leaves, it is no guide to a reply's length. */
    TYPICAL_REPLY_TOKENS = 1024,
};

/* Clients recognise an overflow by the code, or by how the message starts. */
static bool refuse_overflow(struct overflow overflow, const char *detail, const char *name,
                            struct refusal *refusal)
{
    refusal->overflow = overflow;
    return REFUSE_WITH(refusal, 400, name, OVERFLOW_CODE,
                       "This model's maximum context length is %" PRIu64 " tokens. However, %s",
                       overflow.context, detail);
}

bool refuse_long_text(const struct served_model *model, size_t max_bytes, const char *name,
                      struct refusal *refusal)
{
    struct error detail;
    error_set(&detail, "the prompt has over %zu bytes, which make more than that", max_bytes);
    return refuse_overflow((struct overflow){.context = model->info->max_model_len}, detail.message,
                           name, refusal);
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
    struct error detail;
    error_set(&detail,
              "you requested %" PRIu64 " tokens (%u in the prompt and %" PRIu64
              " for the completion)",
              length + wanted, length, wanted);
    return refuse_overflow((struct overflow){length, wanted, model->info->max_model_len},
                           detail.message,
                           length >= model->info->max_model_len ? name : "max_tokens", refusal);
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
    size_t max_bytes = served_model_max_prompt_bytes(model);
    if (text.length > max_bytes) return refuse_long_text(model, max_bytes, name, refusal);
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

bool request_add_marked(struct request *request, const struct served_model *model,
                        const struct marked_text *text, const char *name, struct refusal *refusal)
{
    struct prompt *prompt = new_prompt(request);
    if (!prompt) return REFUSE_NO_MEMORY(refusal);
    return prompt_tokenize_marked(prompt, model, text, name, refusal) &&
           check_length(request, model, prompt_length(prompt), name, refusal) &&
           check_vocabulary(prompt, model, name, refusal) &&
           count_prompt(request, model, prompt, name, refusal);
}

bool request_check_reply_size(struct request *request, const struct served_model *model,
                              uint32_t logprob_bytes, struct refusal *refusal)
{
    if (request->stream) return true;
    uint64_t choices = request_choice_count(request);
    uint32_t longest =
        request->max_tokens_is_default ? TYPICAL_REPLY_TOKENS : model->info->max_model_len;
    uint64_t tokens = choices * MIN(request->max_tokens, longest);
    if (request->echo || request->return_token_ids)
        tokens += request->prompt_tokens * request->choices_per_prompt;
    uint32_t logprobs = request->wants_logprobs ? request->top_count + 2 : 0;
    uint64_t bytes = choices * CHOICE_BYTES + tokens * (TOKEN_BYTES + logprobs * logprob_bytes);
    request->expected_reply_bytes = bytes;
    uint64_t limit = model->settings->limits.max_reply_bytes;
    if (bytes <= limit) return true;
    const char *name = request->wants_logprobs ? "logprobs" : "max_tokens";
    return REFUSE(refusal, name,
                  "the reply could take about %" PRIu64 " bytes, over the limit of %" PRIu64
                  ": stream it, or lower %s or the count of choices",
                  bytes, limit, name);
}
