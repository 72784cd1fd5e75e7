/* One Jinja template of a model, given a conversation as transformers would give it. */
#pragma once

#include "model/chat/chat_format.h"
#include "model/chat/jinja/jinja.h"

struct chat_template {
    struct jinja_template *jinja;
    json_t *special_tokens;
    json_t *roles;       /* see template_messages() */
    json_t *own_strings; /* the special tokens and the roles, which are not quoted */
    unsigned quirks;     /* enum template_quirk */
};

/* Fills a zeroed template, without quirks, and keeps a reference to `special_tokens`. Free it even
 * on failure. */
MUST_USE bool chat_template_compile(struct chat_template *template, struct text source,
                                    json_t *special_tokens, struct error *error);
void chat_template_free(struct chat_template *template);

/* As chat_format_render(). */
MUST_USE enum render_result chat_template_render(const struct chat_template *template,
                                                 const struct conversation *conversation,
                                                 size_t max_bytes, struct marked_text *out,
                                                 struct error *error);
