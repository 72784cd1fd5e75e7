/* Experts' weights in the order that the tensor cores take them, and the kernel that puts them so.
 *
 * A matrix is cut into strips of STRIP_OUTPUTS outputs, and a strip into chunks of inputs. The
 * chunks lie in one run, [expert, strip, chunk], with zeros past the matrix's edges.
 * expert_formats.cuh says what is in a chunk. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/device.h"

BEGIN_C

enum { STRIP_OUTPUTS = 16 };

/* Pointers are device memory. The outputs are in the order of weights.h. */
struct experts {
    void *chunks;
    float *factors;    /* for MXFP4, else NULL: [expert, output], to multiply the sums by */
    const float *bias; /* [expert, output], or NULL */
    uint32_t count, outputs, inputs;
};

SHARED_INLINE uint32_t expert_strips(const struct experts *experts)
{
    return DIVIDE_UP(experts->outputs, STRIP_OUTPUTS);
}

/* Row-major in device memory, one expert after another. */
struct plain_experts {
    const void *data;            /* bf16, or MXFP4 codes */
    const uint8_t *mxfp4_scales; /* or NULL */
};

/* The size of `chunks`. The pointer to the factors must be set. */
size_t expert_chunk_bytes(const struct experts *experts);
/* Fills the chunks and the factors. */
void expert_pack_launch(struct cuda_device *device, const struct experts *experts,
                        struct plain_experts plain);

END_C
