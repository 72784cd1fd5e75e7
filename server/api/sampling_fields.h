/* The fields that steer how a token is chosen. */
#pragma once

#include "kernels/step.h"
#include "server/api/fields.h"

/* Changes the members that `object` names: a request, or a generation_config.json. */
MUST_USE bool read_sampling(const json_t *object, struct sampling *sampling,
                            struct refusal *refusal);

/* Appends the entries of `logit_bias` to `biases`, as struct logit_bias. */
MUST_USE bool read_logit_biases(const json_t *body, uint32_t vocab_size, struct buffer *biases,
                                struct refusal *refusal);
