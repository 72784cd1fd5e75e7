/* How a model wants a conversation written: by its Jinja template, or in harmony. Once loaded, any
 * number of threads may use it. */
#pragma once

#include "base/marked_text.h"
#include "model/chat/conversation.h"
#include "model/tokenizer/tokenizer.h"

struct chat_format;

/* `template` is NULL, or takes the place of the model's own format: a file's path, or Jinja itself.
 * A model with no template loads, and fails to render. The tokens that frame the template's turns
 * are reserved in `tokenizer`, which no other thread may be using yet. */
struct chat_format *chat_format_load(const char *folder, const char *template,
                                     struct tokenizer *tokenizer, struct error *error);
void chat_format_free(struct chat_format *format);

/* The Jinja that renders a conversation with or without tools; empty for harmony, and if there is
 * no template. */
struct text chat_format_source(const struct chat_format *format, bool has_tools);

/* An object of strings that lives as long as the format: bos_token, eos_token, pad_token and the
 * like, where the model's files name them. */
const json_t *chat_format_special_tokens(const struct chat_format *format);

enum render_result {
    RENDER_OK,
    RENDER_REFUSED,  /* the conversation does not suit the format, or there is none */
    RENDER_TOO_LONG, /* past `max_bytes` */
    RENDER_NO_MEMORY,
};

/* Appends the prompt to `out`, with all that came from the request quoted. Any result but RENDER_OK
 * sets `error`. */
MUST_USE enum render_result chat_format_render(const struct chat_format *format,
                                               const struct conversation *conversation,
                                               size_t max_bytes, struct marked_text *out,
                                               struct error *error);
