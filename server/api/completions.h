/* POST /v1/completions. */
#pragma once

#include "server/api/dialect.h"

extern const struct dialect COMPLETIONS_DIALECT;

/* The dialect's `read`. */
MUST_USE bool completions_read(struct request *request, const json_t *body,
                               const struct served_model *model, uint64_t random_seed,
                               struct refusal *refusal);
