/* Sends each row to its experts, and sums what comes back.
 *
 * A choice is one of a row's experts: its number is row * per_token + rank. Each expert gets a list
 * of the choices that name it. Their order there is that of arrival and changes no bit, since a
 * product computes each row alike wherever it stands. Rows of padding choose nothing. */
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/step_input.h"

BEGIN_C

/* Pointers are device memory. */
struct routing {
    struct expert_shape shape;
    uint32_t list_capacity;
    uint32_t *list_lengths; /* [expert]; zeros but from routing_choose() to routing_combine() */
    uint32_t *lists;        /* [expert, list_capacity] */
    float *shares;          /* [choice]: the weight of its output */
};

/* `logits` is [row, padded_outputs(experts)]. */
void routing_choose(struct cuda_device *device, const struct routing *routing,
                    const struct step_input *step, const float *logits);
/* Adds `outputs`, [choice, width], to the residual by their shares, in the order of rank. */
void routing_combine(struct cuda_device *device, const struct routing *routing,
                     const struct step_input *step, const float *outputs, float *residual,
                     uint32_t width);

END_C
