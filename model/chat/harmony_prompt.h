/* A conversation in harmony, the format of gpt-oss. */
#pragma once

#include "base/error.h"
#include "base/marked_text.h"
#include "model/chat/conversation.h"

/* Appends the prompt to `out`. Fails if the conversation cannot be written; running out of memory
 * only marks `out` as failed. It stops one byte past `max_bytes`. */
MUST_USE bool harmony_write_prompt(const struct conversation *conversation, size_t max_bytes,
                                   struct marked_text *out, struct error *error);
