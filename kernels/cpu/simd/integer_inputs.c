#include "kernels/cpu/simd/integer_inputs.h"

#include "kernels/cpu/quantize.h"

/* Returns the sum of the levels. */
ALWAYS_INLINE int32_t store_block(enum weight_format format, const int32_t *levels,
                                  struct operand_block *block)
{
    static const uint8_t byte_depths[STRIP_DEPTH] = {0, 2, 4, 6, 1, 3, 5, 7};
    static const uint8_t half_depths[STRIP_DEPTH] = {0, 4, 2, 6, 1, 5, 3, 7};
#pragma GCC unroll 32
    for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
        const int32_t *strip = levels + i / STRIP_DEPTH * STRIP_DEPTH;
        if (format == WEIGHTS_INT16)
            block->halves[i] = (int16_t)levels[i];
        else if (inputs_are_bytes(format))
            block->bytes[i] = (int8_t)strip[byte_depths[i % STRIP_DEPTH]];
        else
            block->halves[i] = (int16_t)strip[half_depths[i % STRIP_DEPTH]];
    }
    int32_t sum = 0;
    for (uint32_t i = 0; i < BLOCK_SIZE; i++)
        sum += levels[i];
    return sum;
}

/* The least power of two from `scale` up that keeps the norm within INT16_INPUT_NORM. Such a scale
 * leaves a value of few digits as it was. */
static inline float int16_scale(const float *values, size_t count, float scale)
{
    floats squares = floats_splat(0x1p-110f); /* covers squares that are too small for a float */
    for (size_t i = 0; i < count; i += LANES)
        squares = floats_fma(floats_load(values + i), floats_load(values + i), squares);
    float for_norm = sqrtf(floats_sum(squares)) / INT16_INPUT_NORM;
    if (!isfinite(for_norm)) return for_norm;
    const uint32_t fraction = 0x7fffff;
    return float_from_bits((float_bits(MAX(scale, for_norm)) + fraction) & ~fraction);
}

ALWAYS_INLINE void store_span(enum weight_format format, const float *values, size_t blocks,
                              struct operand_block *span)
{
    size_t count = blocks * BLOCK_SIZE;
    float scale = scale_for(values, count, inputs_are_bytes(format) ? INT8_MAX : INT16_MAX);
    if (format == WEIGHTS_INT16) scale = int16_scale(values, count, scale);
    int32_t levels[SPAN_DEPTH] = {0}, sum = 0;
    quantize(values, count, scale, levels);
    span->scale = format == WEIGHTS_MXFP4 ? scale / 2 : scale; /* MXFP4's levels are doubled */
    for (size_t i = 0; i < blocks; i++)
        sum += store_block(format, levels + i * BLOCK_SIZE, span + i * integer_tile_rows(format));
    if (format != WEIGHTS_INT16) span->start = (uint32_t)(-WEIGHT_OFFSET * sum);
}

ALWAYS_INLINE void store_spans(enum weight_format format, struct operands rows, uint32_t row,
                               const float *values)
{
    struct operand_block *first = first_operand_block(format, rows, row);
    for (size_t block = 0; block < rows.depth_blocks; block += span_blocks(format)) {
        size_t blocks = MIN(span_blocks(format), rows.depth_blocks - block);
        const float *inputs = values + block * BLOCK_SIZE;
        float changed[SPAN_DEPTH]; /* to undo what was done to the weights */
        if (format == WEIGHTS_INT8) mix_blocks(inputs, blocks * BLOCK_SIZE, changed);
        for (size_t i = 0; format == WEIGHTS_INT16 && i < blocks * BLOCK_SIZE; i += LANES)
            floats_store(changed + i, floats_load(inputs + i) *
                                          floats_load(rows.gains + block * BLOCK_SIZE + i));
        store_span(format, format == WEIGHTS_MXFP4 ? inputs : changed, blocks,
                   first + block * integer_tile_rows(format));
    }
}

void integer_store_row(struct operands rows, uint32_t row, const float *values)
{
    if (rows.format == WEIGHTS_INT16)
        store_spans(WEIGHTS_INT16, rows, row, values);
    else if (rows.format == WEIGHTS_INT8)
        store_spans(WEIGHTS_INT8, rows, row, values);
    else
        store_spans(WEIGHTS_MXFP4, rows, row, values);
}
