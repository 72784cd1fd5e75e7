/* The model as the API sees it. It never changes once loaded, so workers may read it. */
#pragma once

#include "model/chat/chat_format.h"
#include "model/chat/reply/form.h"
#include "scheduler/engine.h"
#include "server/api/settings.h"

struct served_model {
    const struct api_settings *settings;
    struct engine *engine; /* for the loop's thread only */
    const struct engine_info *info;
    struct tokenizer *tokenizer; /* NULL for dummy weights in a folder that has none */
    struct sampling sampling;    /* the defaults, from generation_config.json */
    uint32_t max_tokens;         /* likewise; 0 if it has none */
    struct buffer end_tokens;    /* uint32_t: the configuration's and the tokenizer's */
    uint64_t load_time;          /* seconds since the epoch */
    json_t *template_variables;  /* NULL, or the defaults of chat_template_kwargs */
    /* Only with a tokenizer. */
    struct chat_format *chat_format;
    struct reply_form reply_form;
    struct lexicon *lexicon;
};

/* `model` starts zeroed, and must be freed even after a failure. */
MUST_USE bool served_model_load(struct served_model *model, const struct engine_options *options,
                                const struct api_settings *settings, struct error *error);
void served_model_free(struct served_model *model);

/* Empty for an id with no token, and for every id if there is no tokenizer. */
struct text served_model_token_bytes(const struct served_model *model, uint32_t id);
bool served_model_is_special(const struct served_model *model, uint32_t id);

/* A longer text cannot fit in the context. The model must have a tokenizer. */
static inline size_t served_model_max_prompt_bytes(const struct served_model *model)
{
    return model->info->max_model_len * tokenizer_longest_token(model->tokenizer);
}

/* The one that replies carry. */
static inline struct text served_model_name(const struct served_model *model)
{
    return model->settings->model_names.names[0];
}
