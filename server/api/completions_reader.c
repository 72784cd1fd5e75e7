/* Reads the body of POST /v1/completions. */
#include "server/api/completions.h"
#include "server/api/constraint.h"

enum {
    DEFAULT_MAX_TOKENS = 16,
    LOGPROB_BYTES = 28, /* about how much JSON one takes */
};

static bool read_logprobs(struct request *request, const json_t *body,
                          const struct served_model *model, struct refusal *refusal)
{
    const json_t *logprobs = field(body, "logprobs");
    request->wants_logprobs = logprobs && !json_is_false(logprobs);
    return !request->wants_logprobs ||
           request_read_top_count(request, body, "logprobs", model, refusal);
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

static bool read_constraint(struct request *request, const json_t *body,
                            const struct served_model *model, struct refusal *refusal)
{
    static const struct reply_form ONLY_TEXT = {0};
    request->plan.form = &ONLY_TEXT;
    struct answer_format format = {0};
    bool ok = read_answer_format(body, &format, refusal) &&
              constrain_reply(request, &format, model, refusal);
    answer_format_free(&format);
    return ok;
}

bool completions_read(struct request *request, const json_t *body, const struct served_model *model,
                      uint64_t random_seed, struct refusal *refusal)
{
    request->max_tokens = model->max_tokens ? model->max_tokens : DEFAULT_MAX_TOKENS;
    return request_read_common(request, body, model, random_seed, refusal) &&
           field_bool(body, "echo", &request->echo, refusal) &&
           read_logprobs(request, body, model, refusal) &&
           read_prompts(request, body, model, refusal) &&
           request_check_reply_size(request, model, LOGPROB_BYTES, refusal) &&
           read_constraint(request, body, model, refusal);
}
