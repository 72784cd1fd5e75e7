#include "server/api/prompt.h"

#include <inttypes.h>

#include "base/utf8.h"

bool require_tokenizer(const struct served_model *model, const char *name, struct refusal *refusal)
{
    return model->tokenizer ||
           REFUSE(refusal, name,
                  "%s needs a tokenizer, and this model has no tokenizer.json: use token ids",
                  name);
}

bool prompt_tokenize(struct prompt *prompt, const struct served_model *model, struct text text,
                     bool add_special_tokens, const char *name, struct refusal *refusal)
{
    if (!require_tokenizer(model, name, refusal)) return false;
    struct error error;
    if (tokenizer_encode(model->tokenizer, text, add_special_tokens, &prompt->ids, &error))
        return true;
    if (prompt->ids.failed) return REFUSE_NO_MEMORY(refusal);
    return REFUSE(refusal, name, "%s cannot be tokenized: %s", name, error.message);
}

static bool starts_with(struct text text, struct text start)
{
    return text_equal((struct text){text.data, MIN(text.length, start.length)}, start);
}

/* How many special tokens come first in the ids, less those that the text spells out. */
static uint32_t count_added_tokens(const struct prompt *prompt, const struct served_model *model,
                                   struct text text)
{
    const uint32_t *ids = prompt_ids(prompt);
    uint32_t added = 0;
    for (uint32_t i = 0; i < prompt_length(prompt) && served_model_is_special(model, ids[i]); i++) {
        struct text token = served_model_token_bytes(model, ids[i]);
        if (starts_with(text, token))
            text = (struct text){text.data + token.length, text.length - token.length};
        else
            added++;
    }
    return added;
}

bool prompt_keep_text(struct prompt *prompt, const struct served_model *model, struct text text,
                      struct refusal *refusal)
{
    prompt->added_count = count_added_tokens(prompt, model, text);
    buffer_append_text(&prompt->text, text);
    return !prompt->text.failed || REFUSE_NO_MEMORY(refusal);
}

bool prompt_detokenize(struct prompt *prompt, const struct served_model *model, const char *name,
                       struct refusal *refusal)
{
    uint64_t limit = model->settings->limits.max_reply_bytes;
    struct utf8_decoder decoder = {0};
    for (uint32_t i = 0; i < prompt_length(prompt); i++) {
        utf8_decode(&decoder, served_model_token_bytes(model, prompt_ids(prompt)[i]),
                    &prompt->text);
        if (prompt->text.length > limit)
            return REFUSE(refusal, name, "the text of %s is over the limit of %" PRIu64 " bytes",
                          name, limit);
    }
    utf8_finish(&decoder, &prompt->text);
    return !prompt->text.failed || REFUSE_NO_MEMORY(refusal);
}

void prompt_free(struct prompt *prompt)
{
    buffer_free(&prompt->ids);
    buffer_free(&prompt->text);
}
