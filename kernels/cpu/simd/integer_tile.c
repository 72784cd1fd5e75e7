#include "kernels/cpu/simd/integer_tile.h"

#include "kernels/cpu/quantize.h"

/* Twice the value of each MXFP4 code, plus WEIGHT_OFFSET. */
static const uint8_t mxfp4_levels[16] = {128, 129, 130, 131, 132, 134, 136, 140,
                                         128, 127, 126, 125, 124, 122, 120, 116};

/* A block of one row's inputs, in the order in which the steps of add_strip() take them. Operands
 * are [tile, depth block, row in tile] of these. */
struct operand_block {
    union {
        int8_t bytes[BLOCK_SIZE];
        int16_t halves[BLOCK_SIZE];
        uint32_t steps[BLOCK_SIZE / 2];
    };
    /* In the first block of a span. A sum that starts at `start` is rid of WEIGHT_OFFSET. */
    float scale;
    uint32_t start;
};

_Static_assert(sizeof(struct operand_block) <= BLOCK_SIZE * sizeof(float), "see operands_bytes()");

/* Inputs have 8 bits only where that was asked for and is faster: without vpdpbusd, bytes take as
 * many multiplications as halves do. */
ALWAYS_INLINE bool inputs_are_bytes(enum weight_format format)
{
    return HAS_BYTE_DOT && format == WEIGHTS_INT8;
}

/* At 8 bits an outlier leaves its neighbours few levels, so it gets few neighbours. */
ALWAYS_INLINE uint32_t span_blocks(enum weight_format format)
{
    return format == WEIGHTS_MXFP4 || inputs_are_bytes(format) ? 1 : INT8_GROUP_BLOCKS;
}

static inline struct operand_block *first_operand_block(struct operands rows, size_t row)
{
    size_t tile_blocks = (size_t)rows.depth_blocks * INTEGER_TILE_ROWS;
    return (struct operand_block *)rows.data + row / INTEGER_TILE_ROWS * tile_blocks +
           row % INTEGER_TILE_ROWS;
}

/* Returns the sum of the levels. */
ALWAYS_INLINE int32_t store_block(enum weight_format format, const int32_t *levels,
                                  struct operand_block *block)
{
    static const uint8_t byte_depths[STRIP_DEPTH] = {0, 2, 4, 6, 1, 3, 5, 7};
    static const uint8_t half_depths[STRIP_DEPTH] = {0, 4, 2, 6, 1, 5, 3, 7};
#pragma GCC unroll 32
    for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
        const int32_t *strip = levels + i / STRIP_DEPTH * STRIP_DEPTH;
        if (inputs_are_bytes(format))
            block->bytes[i] = (int8_t)strip[byte_depths[i % STRIP_DEPTH]];
        else
            block->halves[i] = (int16_t)strip[half_depths[i % STRIP_DEPTH]];
    }
    int32_t sum = 0;
    for (uint32_t i = 0; i < BLOCK_SIZE; i++)
        sum += levels[i];
    return sum;
}

ALWAYS_INLINE void store_spans(enum weight_format format, struct operands rows, uint32_t row,
                               const float *values)
{
    for (size_t first = 0; first < rows.depth_blocks; first += span_blocks(format)) {
        size_t blocks = MIN(span_blocks(format), rows.depth_blocks - first);
        struct operand_block *span = first_operand_block(rows, row) + first * INTEGER_TILE_ROWS;
        int32_t levels[INT8_GROUP] = {0}, sum = 0;
        const float *inputs = values + first * BLOCK_SIZE;
        float mixed[INT8_GROUP];
        if (format == WEIGHTS_INT8) mix_blocks(inputs, blocks * BLOCK_SIZE, mixed);
        span->scale = quantize(format == WEIGHTS_INT8 ? mixed : inputs, blocks * BLOCK_SIZE,
                               inputs_are_bytes(format) ? INT8_MAX : INT16_MAX, levels);
        if (format == WEIGHTS_MXFP4) span->scale /= 2; /* its levels are doubled */
        for (size_t i = 0; i < blocks; i++)
            sum += store_block(format, levels + i * BLOCK_SIZE, span + i * INTEGER_TILE_ROWS);
        span->start = (uint32_t)(-WEIGHT_OFFSET * sum);
    }
}

void integer_store_row(struct operands rows, uint32_t row, const float *values)
{
    if (rows.format == WEIGHTS_INT8)
        store_spans(WEIGHTS_INT8, rows, row, values);
    else
        store_spans(WEIGHTS_MXFP4, rows, row, values);
}

/* A constant once the functions below are inlined, which puts the sums in registers. */
struct shape {
    enum weight_format format;
    uint32_t rows, vectors;
};

/* The even depths of a strip or the odd ones, for one vector of columns. */
ALWAYS_INLINE words load_levels(struct shape shape, const char *strip, uint32_t odd,
                                uint32_t vector)
{
    strip += vector * sizeof(words);
    if (shape.format == WEIGHTS_INT8)
        return words_load(strip + odd * BLOCK_SIZE * sizeof(uint32_t));
    return words_look_up_bytes(mxfp4_levels, words_load(strip) >> 4 * odd & 0x0f0f0f0f);
}

ALWAYS_INLINE words dot(struct shape shape, words levels, uint32_t step, words inputs, words sum)
{
    typedef uint16_t halves __attribute__((vector_size(sizeof(words))));
#if HAS_BYTE_DOT
    if (inputs_are_bytes(shape.format)) return words_dot_bytes(levels, inputs, sum);
#endif
    (void)shape;
    return words_dot_halves(step % 2 ? (words)((halves)levels >> 8) : levels & 0x00ff00ff, inputs,
                            sum);
}

ALWAYS_INLINE void add_strip(struct shape shape, words sums[INTEGER_TILE_ROWS][BLOCK_VECTORS],
                             const struct operand_block *inputs, uint32_t index, const char *strip)
{
    uint32_t steps = inputs_are_bytes(shape.format) ? 2 : 4;
    UNROLL_STRIP
    for (uint32_t step = 0; step < steps; step++) {
#pragma GCC unroll 32
        for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
            uint32_t row = i / shape.vectors, vector = i % shape.vectors;
            words levels = load_levels(shape, strip, 2 * step / steps, vector);
            words splat = inputs[row].steps[index * steps + step] + (words){0};
            sums[row][vector] = dot(shape, levels, step, splat, sums[row][vector]);
        }
    }
}

ALWAYS_INLINE floats load_scales(struct shape shape, const void *scales, size_t block,
                                 uint32_t column)
{
    if (shape.format == WEIGHTS_INT8)
        return floats_load((const float *)scales + block / INT8_GROUP_BLOCKS * BLOCK_SIZE + column);
    return (floats)(words_load_bytes((const uint8_t *)scales + block * BLOCK_SIZE + column) << 23);
}

/* One slice's walk through a panel. */
struct walk {
    const struct operand_block *inputs;
    const char *strips, *ahead; /* in the first plane */
    size_t plane_bytes;
    uint32_t ahead_lines; /* to prefetch for each strip */
};

ALWAYS_INLINE void add_block(struct shape shape, words sums[INTEGER_TILE_ROWS][BLOCK_VECTORS],
                             struct walk *walk)
{
    UNROLL_BLOCK
    for (uint32_t strip = 0; strip < STRIPS; strip++) {
        prefetch_lines(walk->ahead + strip * walk->plane_bytes, 0, walk->ahead_lines);
        add_strip(shape, sums, walk->inputs, strip, walk->strips + strip * walk->plane_bytes);
    }
    walk->inputs += INTEGER_TILE_ROWS;
    walk->strips += strip_bytes(shape.format);
    walk->ahead += walk->ahead_lines * CACHE_LINE_BYTES;
}

ALWAYS_INLINE struct walk start_walk(struct shape shape, const struct integer_tile *tile,
                                     uint32_t slice)
{
    const struct linear *linear = tile->linear;
    size_t bytes = strip_bytes(shape.format), blocks = linear->depth_blocks;
    uint32_t slices = BLOCK_VECTORS / shape.vectors, walks = tile->passes * slices;
    struct prefetch share =
        prefetch_share(bytes / CACHE_LINE_BYTES, tile->pass * slices + slice, walks);
    const char *strips = linear_strip(linear, tile->panel, 0);
    const char *ahead = strips + (walks == 1 ? STREAM_AHEAD_BYTES : blocks * bytes);
    return (struct walk){
        .inputs = first_operand_block(tile->rows, tile->first_row),
        .strips = strips + slice * shape.vectors * sizeof(words),
        .ahead = ahead + share.first_line * blocks * CACHE_LINE_BYTES,
        .plane_bytes = linear->plane_strips * bytes,
        .ahead_lines = share.lines,
    };
}

ALWAYS_INLINE void multiply_slice(struct shape shape, const struct integer_tile *tile,
                                  uint32_t slice)
{
    struct walk walk = start_walk(shape, tile, slice);
    const void *scales = panel_scales(tile->linear, tile->panel);
    uint32_t blocks = tile->linear->depth_blocks, first_column = slice * shape.vectors * LANES;
    float *totals = tile->sums + first_column;
    for (uint32_t first = 0; first < blocks; first += span_blocks(shape.format)) {
        const struct operand_block *span = walk.inputs;
        words sums[INTEGER_TILE_ROWS][BLOCK_VECTORS];
#pragma GCC unroll 32
        for (uint32_t i = 0; i < shape.rows * shape.vectors; i++)
            sums[i / shape.vectors][i % shape.vectors] = span[i / shape.vectors].start + (words){0};
#pragma GCC unroll 1
        for (uint32_t left = MIN(span_blocks(shape.format), blocks - first); left > 0; left--)
            add_block(shape, sums, &walk);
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

ALWAYS_INLINE void multiply_rows(const struct integer_tile *tile, uint32_t rows)
{
    if (rows > INTEGER_TILE_ROWS) return;
    /* The weights take as many registers as a row of sums. */
    uint32_t vectors = tile_vectors(rows + 1, INTEGER_TILE_VECTORS),
             slices = BLOCK_VECTORS / vectors;
    memset(tile->sums, 0, rows * BLOCK_SIZE * sizeof(float));
#pragma GCC unroll 1
    for (uint32_t slice = 0; slice < slices; slice++) {
        if (tile->linear->format == WEIGHTS_INT8)
            multiply_slice((struct shape){WEIGHTS_INT8, rows, vectors}, tile, slice);
        else
            multiply_slice((struct shape){WEIGHTS_MXFP4, rows, vectors}, tile, slice);
    }
}

void integer_tile_multiply(const struct integer_tile *tile)
{
    WITH_CONSTANT_ROWS(multiply_rows, tile);
}
