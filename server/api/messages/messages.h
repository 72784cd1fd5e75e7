/* Anthropic's POST /v1/messages and /v1/messages/count_tokens. */
#pragma once

#include "server/api/dialect.h"
#include "server/api/queries.h"

extern const struct dialect MESSAGES_DIALECT;

/* The dialect's `read`. */
MUST_USE bool messages_read(struct request *request, const json_t *body,
                            const struct served_model *model, uint64_t random_seed,
                            struct refusal *refusal);

query messages_count_tokens;
refusal_writer messages_write_refusal;
