/* A linear layer, with the norm before it and the epilogue after it. Few rows take one fused kernel
 * that runs at the speed of memory; more take cuBLASLt, between a norm and an epilogue kernel. */
#pragma once

#include "kernels/cuda/matmul.h"
#include "kernels/cuda/step_input.h"
#include "kernels/cuda/weights.h"

BEGIN_C

enum { MOST_FEW_ROWS = 16 };

/* The sizes that graphs and algorithms are made for: 1, 2, 4, 8, then steps of 8 up to 64, then
 * four to each doubling. */
static inline uint32_t round_up_rows(uint32_t rows)
{
    uint32_t power = 1;
    while (power < rows)
        power *= 2;
    return power <= 8 ? power : ROUND_UP(rows, MAX(8, power / 8));
}

/* The distance between rows of sums. */
SHARED_INLINE uint32_t padded_outputs(uint32_t outputs)
{
    return ROUND_UP(outputs, BACKEND_WIDTH_UNIT);
}

struct norm_input {
    const float *residual; /* [row, inputs] */
    const uint32_t *rows;  /* which rows of the residual, or NULL for the first ones */
    const float *gain;
    float epsilon;
};

enum epilogue_kind {
    EPILOGUE_STORE, /* sums = softcap(outputs) */
    EPILOGUE_ADD,   /* sums += norm(outputs) */
    EPILOGUE_GATED, /* activations = gating(gate, up) */
    EPILOGUE_QKV,   /* activations = the turned queries; turned keys and values go to the pages */
};

struct epilogue {
    enum epilogue_kind kind;
    float *sums;           /* [row, padded_outputs()] */
    uint16_t *activations; /* bf16, dense rows */
    float softcap;         /* 0 for none */
    struct gating gating;

    /* Optional norms of the outputs, which take a kernel of their own. */
    const float *gain;     /* of the row, or of each query head */
    const float *key_gain; /* of each key head */
    float epsilon;

    /* For EPILOGUE_QKV. */
    const uint32_t *cache_slots;
    const float *turns; /* see embed.h */
    struct sluice_pages pages;
    uint32_t query_heads, kv_heads, head_size;
};

struct product {
    struct linear linear;
    uint32_t rows;
    struct norm_input norm; /* the input, unless its residual is NULL */
    uint16_t *input;        /* bf16, [rows, inputs]: otherwise the input, else scratch for it */
    float *scratch;         /* [rows, padded_outputs()] */
    struct epilogue epilogue;
    bool keeps_input;          /* the normalised rows are left in `input` */
    bool precedes_many_blocks; /* the next product has several waves, so it may start early */
};

/* Gets ready for products of this shape with up to `product->rows` rows. Overwrites the scratch. */
MUST_USE bool product_prepare(struct matmul *matmul, const struct product *product,
                              struct error *error);
void product_launch(struct cuda_device *device, struct matmul *matmul,
                    const struct product *product);

END_C
