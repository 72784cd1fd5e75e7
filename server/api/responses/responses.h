/* POST /v1/responses, with no stored state. */
#pragma once

#include "server/api/dialect.h"

extern const struct dialect RESPONSES_DIALECT;

/* The dialect's `read`. */
MUST_USE bool responses_read(struct request *request, const json_t *body,
                             const struct served_model *model, uint64_t random_seed,
                             struct refusal *refusal);
