/* Some models, such as DeepSeek's, frame turns with added tokens that are not marked as special. */
#pragma once

#include "model/chat/chat_template.h"

/* Reserves the added tokens that `template` writes around a plain exchange, so that a request
 * cannot forge a turn. Fails only when memory runs out. */
MUST_USE bool turn_markers_reserve(const struct chat_template *template,
                                   struct tokenizer *tokenizer, struct error *error);
