/* `struct sampling`, step by step, with a full sort. */
#pragma once

#include "kernels/host/backend.h"

struct ranked_token {
    uint32_t token;
    double logit, weight;
};

/* Lists the logits best first, each with exp(logit - largest). If one is not finite as a float,
 * lists them as they come, and returns false. */
bool reference_rank(struct ranked_token *ranking, const double *logits, uint32_t count);

/* Answers output `index` of the running step. `ranking` is scratch for the whole vocabulary. */
void reference_answer(struct host_backend *host, uint32_t index, const double *logits,
                      struct ranked_token *ranking);
