/* `struct sampling`, step by step, with a full sort. */
#pragma once

#include "kernels/host/backend.h"

struct ranked_token {
    uint32_t token;
    double logit, weight;
};

/* Answers output `index` of the running step. `ranking` is scratch for the whole vocabulary. */
void reference_answer(struct host_backend *host, uint32_t index, const double *logits,
                      struct ranked_token *ranking);
