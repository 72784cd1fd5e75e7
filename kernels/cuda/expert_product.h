/* One linear layer of all the experts, each on the choices in its list. */
#pragma once

#include "kernels/cuda/expert_pack.h"
#include "kernels/cuda/routing.h"

BEGIN_C

/* It is one of two, which are launched in this order, straight after routing_choose(). */
struct expert_product {
    struct experts matrix;
    struct routing routes;
    uint32_t rows; /* of the step */
    /* bf16. For gate and up it has a row for each row of the step, and for down for each choice. */
    const uint16_t *input;

    /* Gate and up: set for that product alone. */
    uint16_t *activations; /* bf16, [choice, outputs / 2] */
    struct gating gating;
    /* Down. */
    float *sums; /* [choice, outputs] */
};

void expert_product_launch(struct cuda_device *device, const struct expert_product *product);

END_C
