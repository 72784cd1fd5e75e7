#include "server/api/prompt.h"

#include <inttypes.h>

#include "model/tokenizer/detokenizer.h"

bool require_tokenizer(const struct served_model *model, const char *name, struct refusal *refusal)
{
    return model->tokenizer ||
           REFUSE(refusal, name,
                  "%s needs a tokenizer, and this model has no tokenizer.json: use token ids",
                  name);
}

static bool refuse_text(const struct prompt *prompt, const struct error *error, const char *name,
                        struct refusal *refusal)
{
    if (prompt->ids.failed) return REFUSE_NO_MEMORY(refusal);
    return REFUSE(refusal, name, "%s cannot be tokenized: %s", name, error->message);
}

bool prompt_tokenize(struct prompt *prompt, const struct served_model *model, struct text text,
                     bool add_special_tokens, const char *name, struct refusal *refusal)
{
    if (!require_tokenizer(model, name, refusal)) return false;
    struct error error;
    return tokenizer_encode(model->tokenizer, text, add_special_tokens, &prompt->ids, &error) ||
           refuse_text(prompt, &error, name, refusal);
}

bool prompt_tokenize_marked(struct prompt *prompt, const struct served_model *model,
                            const struct marked_text *text, const char *name,
                            struct refusal *refusal)
{
    struct error error;
    return tokenizer_encode_marked(model->tokenizer, text, &prompt->ids, &error) ||
           refuse_text(prompt, &error, name, refusal);
}

bool prompt_keep_text(struct prompt *prompt, const struct served_model *model, struct text text,
                      bool add_special_tokens, struct refusal *refusal)
{
    buffer_append_text(&prompt->text, text);
    uint32_t *offsets = buffer_extend(&prompt->offsets, prompt->ids.length);
    if (prompt->text.failed || !offsets) return REFUSE_NO_MEMORY(refusal);
    tokenizer_offsets(model->tokenizer, text, add_special_tokens, prompt_ids(prompt),
                      prompt_length(prompt), offsets);
    return true;
}

bool prompt_detokenize(struct prompt *prompt, const struct served_model *model, const char *name,
                       struct refusal *refusal)
{
    uint64_t limit = model->settings->limits.max_reply_bytes;
    struct detokenizer detokenizer = detokenizer_start(model->tokenizer, false);
    for (uint32_t i = 0; i < prompt_length(prompt); i++) {
        detokenizer_next(&detokenizer, prompt_ids(prompt)[i], &prompt->text);
        buffer_append(&prompt->offsets, &(uint32_t){detokenizer.token_offset}, sizeof(uint32_t));
        if (prompt->text.length > limit)
            return REFUSE(refusal, name, "the text of %s is over the limit of %" PRIu64 " bytes",
                          name, limit);
    }
    detokenizer_finish(&detokenizer, &prompt->text);
    return !(prompt->text.failed || prompt->offsets.failed) || REFUSE_NO_MEMORY(refusal);
}

void prompt_free(struct prompt *prompt)
{
    buffer_free(&prompt->ids);
    buffer_free(&prompt->text);
    buffer_free(&prompt->offsets);
}
