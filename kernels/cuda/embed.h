/* The first kernel of a step. It looks up the embeddings, and does all else that is done once for
 * a step: it counts the tokens, works out the RoPE angles and applies the page updates. */
#pragma once

#include "kernels/cuda/slots.h"
#include "kernels/cuda/weights.h"

BEGIN_C

struct embedding {
    struct step_input step;
    struct slots slots;
    struct linear table;
    float scale;
    struct rope_table rope[LAYER_KIND_COUNT]; /* no frequencies for a kind that no layer has */
    uint32_t head_size;
    float *residual;                /* out, [row, hidden_size] */
    float *turns[LAYER_KIND_COUNT]; /* out, [row, head_size / 2, cosine and sine] */
};

void embed_launch(struct cuda_device *device, const struct embedding *embedding);

END_C
