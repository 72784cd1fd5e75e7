/* Packed weights. A panel is BLOCK_SIZE outputs over all the inputs; padding is zero. Each panel
 * of a gated linear holds GATED_OUTPUTS gates and then as many ups. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/block.h"

enum { GATED_OUTPUTS = BLOCK_SIZE / 2 };

enum weight_format {
    WEIGHTS_BF16, /* a strip is a `struct strip` */
    /* A strip is two words for each column, [2, BLOCK_SIZE]. The bytes of the first are the even
     * depths, and those of the second the odd ones, each plus WEIGHT_OFFSET. What they round is
     * the weights after mix_blocks(), over BLOCK_SIZE. */
    WEIGHTS_INT8,
    /* A strip is one word for each column, as a checkpoint has it: its low nibbles are the codes of
     * the even depths, and its high ones those of the odd depths. */
    WEIGHTS_MXFP4,
};

enum {
    WEIGHT_OFFSET = 128, /* integer weights are unsigned, which is what vpdpbusd takes */
    INT8_GROUP_BLOCKS = INT8_GROUP / BLOCK_SIZE,
};

/* The strips of a block lie in separate planes. A walk through the blocks then reads memory as
 * several streams, which the hardware's prefetchers serve half again as fast as one. */
struct linear {
    enum weight_format format;
    uint32_t panel_count, depth_blocks;
    char *strips; /* [STRIPS, panel_count, depth_blocks], planes `plane_strips` apart */
    size_t plane_strips;
    /* [panel_count, groups, BLOCK_SIZE]: in int8 a float for each INT8_GROUP_BLOCKS, and in MXFP4
     * an exponent's byte for each block. */
    char *scales;
    float *biases; /* [panel_count, BLOCK_SIZE] */
};

/* One for each expert. */
static inline const struct linear *linears_of(const struct experts *experts)
{
    return (const struct linear *)experts;
}

static inline size_t strip_bytes(enum weight_format format)
{
    size_t bits = format == WEIGHTS_BF16 ? 16 : format == WEIGHTS_INT8 ? 8 : 4;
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
    size_t blocks = linear->depth_blocks;
    if (linear->format == WEIGHTS_INT8)
        return DIVIDE_UP(blocks, INT8_GROUP_BLOCKS) * BLOCK_SIZE * sizeof(float);
    return linear->format == WEIGHTS_MXFP4 ? blocks * BLOCK_SIZE : 0;
}

static inline void *panel_scales(const struct linear *linear, size_t panel)
{
    return linear->scales + panel * panel_scale_bytes(linear);
}
