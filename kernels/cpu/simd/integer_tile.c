#include "kernels/cpu/simd/integer_tile.h"

/* Twice the value of each MXFP4 code, plus WEIGHT_OFFSET. */
static const uint8_t mxfp4_levels[16] = {128, 129, 130, 131, 132, 134, 136, 140,
                                         128, 127, 126, 125, 124, 122, 120, 116};

enum { COLUMN_WORDS_BYTES = BLOCK_SIZE * sizeof(uint32_t) }; /* a word for each column */

/* A constant once the functions below are inlined, which puts the sums in registers. */
struct shape {
    enum weight_format format;
    uint32_t rows, vectors;
};

/* Of int8 or MXFP4: the even depths of a strip or the odd ones, for one vector of columns. */
ALWAYS_INLINE words load_levels(struct shape shape, const char *strip, uint32_t odd,
                                uint32_t vector)
{
    strip += vector * sizeof(words);
    if (shape.format == WEIGHTS_INT8) return words_load(strip + odd * COLUMN_WORDS_BYTES);
    return words_look_up_bytes(mxfp4_levels, words_load(strip) >> 4 * odd & 0x0f0f0f0f);
}

/* The weights of one step through a strip: four depths as bytes, or two as halves. */
ALWAYS_INLINE words load_weights(struct shape shape, const char *strip, uint32_t step,
                                 uint32_t vector)
{
    typedef uint16_t halves __attribute__((vector_size(sizeof(words))));
    if (shape.format == WEIGHTS_INT16)
        return words_load(strip + step * COLUMN_WORDS_BYTES + vector * sizeof(words));
    if (inputs_are_bytes(shape.format)) return load_levels(shape, strip, step, vector);
    words levels = load_levels(shape, strip, step / 2, vector);
    return step % 2 ? (words)((halves)levels >> 8) : levels & 0x00ff00ff;
}

ALWAYS_INLINE words dot(struct shape shape, words weights, words inputs, words sum)
{
#if HAS_BYTE_DOT
    if (inputs_are_bytes(shape.format)) return words_dot_bytes(weights, inputs, sum);
#endif
    (void)shape;
    return words_dot_halves(weights, inputs, sum);
}

ALWAYS_INLINE uint32_t column_words(struct shape shape)
{
    return strip_bytes(shape.format) / COLUMN_WORDS_BYTES;
}

/* The steps that one word of each column holds, in strip number `index` of a block. */
ALWAYS_INLINE void add_word(struct shape shape, words sums[TILE_ROWS][BLOCK_VECTORS],
                            const struct operand_block *inputs, uint32_t index, const char *strip,
                            uint32_t word)
{
    uint32_t steps = inputs_are_bytes(shape.format) ? 2 : 4, count = steps / column_words(shape);
    bool holds_weights = shape.vectors <= shape.rows;
    prefetch_near(shape.vectors, strip + word * COLUMN_WORDS_BYTES);
    UNROLL_STRIP
    for (uint32_t step = word * count; step < (word + 1) * count; step++) {
#pragma GCC unroll 32
        for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
            uint32_t row = holds_weights ? i / shape.vectors : i % shape.rows;
            uint32_t vector = holds_weights ? i % shape.vectors : i / shape.rows;
            words splat = inputs[row].steps[index * steps + step] + (words){0};
            sums[row][vector] =
                dot(shape, load_weights(shape, strip, step, vector), splat, sums[row][vector]);
        }
        if (shape.format == WEIGHTS_INT8) FORGET_LOADS(strip);
    }
}

ALWAYS_INLINE floats load_scales(struct shape shape, const void *scales, size_t block,
                                 uint32_t column)
{
    size_t index = block / (shape.format == WEIGHTS_MXFP4 ? 1 : SPAN_BLOCKS) * BLOCK_SIZE + column;
    if (shape.format == WEIGHTS_INT8) return floats_load((const float *)scales + index);
    return (floats)(words_load_bytes((const uint8_t *)scales + index) << 23);
}

/* One slice's walk through a panel. */
struct walk {
    const struct operand_block *inputs;
    const char *strips, *ahead; /* in the first plane */
    size_t plane_bytes;
    uint32_t ahead_lines; /* to prefetch for each strip */
};

ALWAYS_INLINE void add_block(struct shape shape, words sums[TILE_ROWS][BLOCK_VECTORS],
                             struct walk *walk)
{
#pragma GCC unroll 1
    for (uint32_t line = 0; line < walk->ahead_lines; line++, walk->ahead += CACHE_LINE_BYTES)
#pragma GCC unroll 4
        for (uint32_t strip = 0; strip < STRIPS; strip++)
            prefetch_lines(walk->ahead + strip * walk->plane_bytes, 0, 1);
    /* A span's sum is the same in any order, and memory is fastest if the planes take turns. */
    UNROLL_STRIP
    for (uint32_t word = 0; word < column_words(shape); word++) {
        UNROLL_BLOCK
        for (uint32_t strip = 0; strip < STRIPS; strip++)
            add_word(shape, sums, walk->inputs, strip, walk->strips + strip * walk->plane_bytes,
                     word);
    }
    walk->inputs += integer_tile_rows(shape.format);
    walk->strips += strip_bytes(shape.format);
    FORGET_LOADS(walk->strips);
}

ALWAYS_INLINE struct walk start_walk(struct shape shape, const struct integer_tile *tile,
                                     uint32_t slice)
{
    const struct linear *linear = tile->linear;
    size_t bytes = strip_bytes(shape.format), blocks = linear->depth_blocks;
    struct prefetch share =
        prefetch_share(bytes / CACHE_LINE_BYTES, tile->pass, shape.rows, shape.vectors, slice);
    bool is_one_walk = shape.rows == tile->pass.all_rows && shape.vectors == BLOCK_VECTORS;
    const char *strips = linear_strip(linear, tile->panel, 0);
    const char *ahead = strips + (is_one_walk ? STREAM_AHEAD_BYTES : blocks * bytes);
    return (struct walk){
        .inputs = first_operand_block(shape.format, tile->rows, tile->first_row),
        .strips = strips + slice * shape.vectors * sizeof(words),
        .ahead = ahead + share.first_line * blocks * CACHE_LINE_BYTES,
        .plane_bytes = linear->plane_strips * bytes,
        /* AVX2's loads each keep a stride, which the hardware follows better unaided. */
        .ahead_lines = is_one_walk && LANES == 8 ? 0 : share.lines,
    };
}

ALWAYS_INLINE void multiply_slice(struct shape shape, const struct integer_tile *tile,
                                  uint32_t slice)
{
    struct walk walk = start_walk(shape, tile, slice);
    const void *scales = panel_scales(tile->linear, tile->panel);
    uint32_t blocks = tile->linear->depth_blocks, first_column = slice * shape.vectors * LANES;
    float *totals = tile->sums + first_column;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++)
        floats_store(totals + i / shape.vectors * BLOCK_SIZE + i % shape.vectors * LANES,
                     (floats){0});
    for (uint32_t first = 0; first < blocks; first += span_blocks(shape.format)) {
        const struct operand_block *span = walk.inputs;
        words sums[TILE_ROWS][BLOCK_VECTORS];
#pragma GCC unroll 32
        for (uint32_t i = 0; i < shape.rows * shape.vectors; i++)
            sums[i / shape.vectors][i % shape.vectors] =
                (shape.format == WEIGHTS_INT16 ? 0 : span[i / shape.vectors].start) + (words){0};
#pragma GCC unroll 1
        for (uint32_t left = MIN(span_blocks(shape.format), blocks - first); left > 0; left--)
            add_block(shape, sums, &walk);
        FORGET_LOADS(totals);
        floats weight_scales[BLOCK_VECTORS];
#pragma GCC unroll 8
        for (uint32_t vector = 0; vector < shape.vectors; vector++)
            weight_scales[vector] =
                load_scales(shape, scales, first, first_column + vector * LANES);
#pragma GCC unroll 32
        for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
            uint32_t row = i / shape.vectors, vector = i % shape.vectors;
            float *total = totals + row * BLOCK_SIZE + vector * LANES;
            floats sum = __builtin_convertvector((mask)sums[row][vector], floats);
            floats scale = weight_scales[vector] * span[row].scale;
            floats_store(total, floats_fma(sum, scale, floats_load(total)));
        }
    }
}

ALWAYS_INLINE void multiply_slices(enum weight_format format, const struct integer_tile *tile,
                                   uint32_t rows)
{
    if (rows > integer_tile_rows(format)) return;
    /* MXFP4's levels take as many registers as a row of sums. */
    uint32_t vectors = format == WEIGHTS_MXFP4 ? tile_vectors(rows + 1, MXFP4_TILE_VECTORS)
                                               : tile_vectors(rows, TILE_SUMS);
    uint32_t slices = BLOCK_VECTORS / vectors;
#pragma GCC unroll 1
    for (uint32_t slice = 0; slice < slices; slice++)
        multiply_slice((struct shape){format, rows, vectors}, tile, slice);
}

ALWAYS_INLINE void multiply_rows(const struct integer_tile *tile, uint32_t rows)
{
    if (tile->linear->format == WEIGHTS_INT16)
        multiply_slices(WEIGHTS_INT16, tile, rows);
    else if (tile->linear->format == WEIGHTS_INT8)
        multiply_slices(WEIGHTS_INT8, tile, rows);
    else
        multiply_slices(WEIGHTS_MXFP4, tile, rows);
}

void integer_tile_multiply(const struct integer_tile *tile)
{
    WITH_CONSTANT_ROWS(multiply_rows, tile);
}
