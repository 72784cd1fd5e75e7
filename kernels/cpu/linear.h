/* Packed weights. A panel is BLOCK_SIZE outputs over all the inputs; padding is zero. Each panel
 * of a gated linear holds GATED_OUTPUTS gates and then as many ups. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/block.h"

enum { GATED_OUTPUTS = BLOCK_SIZE / 2 };

enum weight_format {
    WEIGHTS_BF16, /* a strip is a `struct strip` */
    /* The same places hold whole numbers, to be multiplied by two powers of two: a gain for each
     * depth, and a scale for each span of a column. The norm of such a span is at most
     * INT16_WEIGHT_NORM, before rounding. */
    WEIGHTS_INT16,
    /* A strip is two words for each column, [2, BLOCK_SIZE]. The bytes of the first are the even
     * depths, and those of the second the odd ones, each plus WEIGHT_OFFSET. What they round is
     * the weights after mix_blocks(), over BLOCK_SIZE. */
    WEIGHTS_INT8,
    /* A strip is one word for each column, as a checkpoint has it: its low nibbles are the codes of
     * the even depths, and its high ones those of the odd depths. */
    WEIGHTS_MXFP4,
};

enum {
    WEIGHT_OFFSET = 128, /* int8 and MXFP4 levels are unsigned, which is what vpdpbusd takes */
    SPAN_DEPTH = INT8_GROUP,
    SPAN_BLOCKS = SPAN_DEPTH / BLOCK_SIZE,
    /* A dot product is at most the product of the two norms, so that of a span fits in 32 bits,
     * which wrap harmlessly on the way. Rounding adds at most ROUNDING_NORM to each. */
    INT16_WEIGHT_NORM = 32760,
    INT16_INPUT_NORM = 65520,
    ROUNDING_NORM = 6,
};

_Static_assert(4 * ROUNDING_NORM * ROUNDING_NORM > SPAN_DEPTH, "each level moves by up to a half");
_Static_assert((int64_t)(INT16_WEIGHT_NORM + ROUNDING_NORM) * (INT16_INPUT_NORM + ROUNDING_NORM) <
                   INT32_MAX,
               "a span's sum must fit");

/* The strips of a block lie in separate planes. A walk through the blocks then reads memory as
 * several streams, which the hardware's prefetchers serve half again as fast as one. */
struct linear {
    enum weight_format format;
    uint32_t panel_count, depth_blocks;
    char *strips; /* [STRIPS, panel_count, depth_blocks], planes `plane_strips` apart */
    size_t plane_strips;
    /* [panel_count, groups, BLOCK_SIZE]: in int8 a float for each span, in int16 an exponent's
     * byte for each span, and in MXFP4 one for each block. */
    char *scales;
    /* Only in int16, [depth_blocks, BLOCK_SIZE]. They give all depths weights of one size, and are
     * applied to the inputs. So a large input that meets small weights costs no precision. */
    float *gains;
    float *biases; /* [panel_count, BLOCK_SIZE] */
};

/* One for each expert. */
static inline const struct linear *linears_of(const struct experts *experts)
{
    return (const struct linear *)experts;
}

static inline size_t strip_bytes(enum weight_format format)
{
    size_t bits = format == WEIGHTS_MXFP4 ? 4 : format == WEIGHTS_INT8 ? 8 : 16;
    return STRIP_DEPTH * BLOCK_SIZE * bits / 8;
}

/* Where a strip's depth lies among the eight bytes of a column's two int8 words. */
static inline size_t int8_place(size_t depth)
{
    return depth % 2 * sizeof(uint32_t) + depth / 2;
}

static inline void *linear_strip(const struct linear *linear, size_t panel, size_t depth)
{
    size_t strip = depth / STRIP_DEPTH % STRIPS * linear->plane_strips +
                   panel * linear->depth_blocks + depth / BLOCK_SIZE;
    return linear->strips + strip * strip_bytes(linear->format);
}

static inline size_t panel_scale_bytes(const struct linear *linear)
{
    size_t blocks = linear->depth_blocks, spans = DIVIDE_UP(blocks, SPAN_BLOCKS);
    if (linear->format == WEIGHTS_INT8) return spans * BLOCK_SIZE * sizeof(float);
    if (linear->format == WEIGHTS_INT16) return spans * BLOCK_SIZE;
    return linear->format == WEIGHTS_MXFP4 ? blocks * BLOCK_SIZE : 0;
}

static inline void *panel_scales(const struct linear *linear, size_t panel)
{
    return linear->scales + panel * panel_scale_bytes(linear);
}
