/* Matrix products of many rows, by cuBLASLt. The tests' host version is a plain loop. */
#pragma once

#include "kernels/cuda/runtime.h"

BEGIN_C

/* sums = input * weights^T, or += . Every array is in device memory and starts on 256 bytes. */
struct matmul_call {
    const uint16_t *weights; /* bf16, [outputs, inputs] */
    const uint16_t *input;   /* bf16, [rows, inputs] */
    float *sums;             /* [rows, outputs] */
    uint32_t rows;
    uint32_t outputs, inputs; /* multiples of 8 */
    bool adds;
};

struct matmul;

struct matmul *matmul_create(struct gpu *gpu, struct error *error);
/* Takes NULL. */
void matmul_destroy(struct matmul *matmul);

/* Chooses an algorithm for calls of this shape. A new shape is run once, which loads its code. */
MUST_USE bool matmul_prepare(struct matmul *matmul, const struct matmul_call *call,
                             struct error *error);
/* Queues a product, with the algorithm for the fewest prepared rows that are as many as its own.
 * There must be one. The same call always gives the same bits. */
void matmul_run(struct matmul *matmul, const struct matmul_call *call);

END_C
