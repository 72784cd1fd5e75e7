/* POST /v1/chat/completions. The other conversational dialects translate their bodies into this
 * one's. */
#pragma once

#include "server/api/dialect.h"

extern const struct dialect CHAT_DIALECT;

/* The dialect's `read`. */
MUST_USE bool chat_read(struct request *request, const json_t *body,
                        const struct served_model *model, uint64_t random_seed,
                        struct refusal *refusal);

/* Sets `prompt` to the ids that chat_read() would run, even if they exceed the context. */
MUST_USE bool chat_tokenize(const json_t *body, const struct served_model *model,
                            struct prompt *prompt, struct refusal *refusal);
