/* The first kernel of a step. It looks up the embeddings, and does all else that is done once for
 * each row: it counts the token, works out the RoPE angles and applies a page update. */
#pragma once

#include "kernels/cuda/slots.h"
#include "kernels/cuda/weights.h"

BEGIN_C

struct embedding {
    struct step_input step;
    struct slots slots;
    struct linear table;
    const float *rope_frequencies; /* [head_size / 2] */
    uint32_t head_size;
    float *residual; /* out, [row, hidden_size] */
    float *turns;    /* out, [row, head_size / 2, cosine and sine] */
};

void embed_launch(struct cuda_device *device, const struct embedding *embedding);

END_C
