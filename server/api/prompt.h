/* A prompt as token ids, from text or from ids. */
#pragma once

#include "server/api/fields.h"
#include "server/api/served_model.h"

/* A zeroed one is empty. */
struct prompt {
    struct buffer ids; /* uint32_t */
    /* Only for an echo: the text, and for each id the characters before it, as uint32_t. */
    struct buffer text, offsets;
};

static inline const uint32_t *prompt_ids(const struct prompt *prompt)
{
    return (const uint32_t *)prompt->ids.data;
}

static inline uint32_t prompt_length(const struct prompt *prompt)
{
    return (uint32_t)(prompt->ids.length / sizeof(uint32_t));
}

/* Refusals name the field `name`. */
MUST_USE bool prompt_tokenize(struct prompt *prompt, const struct served_model *model,
                              struct text text, bool add_special_tokens, const char *name,
                              struct refusal *refusal);
/* The model must have a tokenizer. */
MUST_USE bool prompt_tokenize_marked(struct prompt *prompt, const struct served_model *model,
                                     const struct marked_text *text, const char *name,
                                     struct refusal *refusal);
/* Sets `text` to the one that the ids were made from, and the offsets. */
MUST_USE bool prompt_keep_text(struct prompt *prompt, const struct served_model *model,
                               struct text text, bool add_special_tokens, struct refusal *refusal);
/* Sets `text` and the offsets from the ids, with the special tokens. */
MUST_USE bool prompt_detokenize(struct prompt *prompt, const struct served_model *model,
                                const char *name, struct refusal *refusal);
void prompt_free(struct prompt *prompt);

MUST_USE bool require_tokenizer(const struct served_model *model, const char *name,
                                struct refusal *refusal);
