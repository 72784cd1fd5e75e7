#include "kernels/cpu/pack.h"

#include "kernels/cpu/quantize.h"
#include "kernels/host/memory.h"

_Static_assert(BACKEND_WIDTH_UNIT % STRIP_DEPTH == 0, "a row of weights is whole strips");

_Static_assert((int)MXFP4_GROUP == (int)BLOCK_SIZE, "a block has one scale for each column");

enum {
    PIECE_DEPTH = 8 * SPAN_DEPTH, /* packed at a time */
    QUAD = 4,
};

typedef uint32_t quad __attribute__((vector_size(QUAD * sizeof(uint32_t))));

struct pack_job {
    const struct cpu_kernels *kernels;
    const struct linear *linear;
    enum linear_kind kind;
    const struct linear_source *sources;
};

/* Where each column of a panel comes from. The source of padding is NULL. */
struct columns {
    const struct linear_source *sources[BLOCK_SIZE];
    uint32_t rows[BLOCK_SIZE];
};

static enum weight_format format_for(const struct linear_source *source, enum weight_format plain)
{
    if (source->weight.mxfp4_scales) return WEIGHTS_MXFP4;
    return source->as_int8 ? WEIGHTS_INT8 : plain;
}

struct linear linear_measure(enum weight_format plain_format, enum linear_kind kind,
                             const struct linear_source *sources)
{
    uint32_t outputs = 0;
    for (uint32_t i = 0; i < linear_source_count(kind); i++)
        outputs += sources[i].weight.rows;
    /* A gated product fills whole blocks of the operands that follow it. */
    uint32_t panels = linear_is_gated(kind) ? 2 * blocks_for(outputs / 2) : blocks_for(outputs);
    uint32_t depth_blocks = blocks_for(sources[0].weight.columns);
    /* Planes an odd number of strips apart do not compete for the same cache sets. */
    return (struct linear){.panel_count = panels,
                           .depth_blocks = depth_blocks,
                           .plane_strips = (size_t)panels * depth_blocks | 1,
                           .format = format_for(sources, plain_format)};
}

static size_t planes_bytes(const struct linear *linear)
{
    return STRIPS * linear->plane_strips * strip_bytes(linear->format);
}

static size_t weight_bytes(const struct linear *linear)
{
    return planes_bytes(linear) +
           ROUND_UP(linear->panel_count * panel_scale_bytes(linear), CACHE_LINE_BYTES);
}

static size_t bias_count(const struct linear *linear)
{
    return (size_t)linear->panel_count * BLOCK_SIZE;
}

size_t linear_bytes(const struct linear *linear)
{
    size_t gains = linear->format == WEIGHTS_INT16 ? linear->depth_blocks * BLOCK_SIZE : 0;
    return weight_bytes(linear) + (bias_count(linear) + gains) * sizeof(float);
}

/* The source and row that a packed output comes from; NULL for padding. */
static const struct linear_source *find_source(const struct pack_job *job, uint32_t output,
                                               uint32_t *row)
{
    if (linear_is_gated(job->kind)) {
        uint32_t is_up = output / GATED_OUTPUTS % 2;
        uint32_t pair = output / BLOCK_SIZE * GATED_OUTPUTS + output % GATED_OUTPUTS;
        const struct linear_source *source = &job->sources[job->kind == LINEAR_GATED ? is_up : 0];
        *row = job->kind == LINEAR_GATED ? pair : 2 * pair + is_up;
        return *row < source->weight.rows ? source : NULL;
    }
    *row = output;
    for (uint32_t i = 0; i < linear_source_count(job->kind); i++) {
        if (*row < job->sources[i].weight.rows) return &job->sources[i];
        *row -= job->sources[i].weight.rows;
    }
    return NULL;
}

/* Makes word i of each of four rows into four consecutive words at to[i]. */
static inline void transpose_quads(const quad rows[QUAD], char *const to[QUAD], size_t offset)
{
    quad front_01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
    quad front_23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
    quad back_01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
    quad back_23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
    quad columns[QUAD] = {__builtin_shufflevector(front_01, front_23, 0, 1, 4, 5),
                          __builtin_shufflevector(front_01, front_23, 2, 3, 6, 7),
                          __builtin_shufflevector(back_01, back_23, 0, 1, 4, 5),
                          __builtin_shufflevector(back_01, back_23, 2, 3, 6, 7)};
    for (size_t i = 0; i < QUAD; i++)
        memcpy(to[i] + offset, &columns[i], sizeof(quad));
}

/* In every format a strip is [words, BLOCK_SIZE], so packing is a transposition of words. `rows`
 * holds each column's words from depth `first` on, for `blocks` blocks. */
static void transpose_words(const struct linear *linear, uint32_t panel, size_t first,
                            size_t blocks, const char *const rows[BLOCK_SIZE])
{
    size_t line_bytes = BLOCK_SIZE * sizeof(uint32_t), bytes = strip_bytes(linear->format);
    size_t strip_words = bytes / line_bytes, block_words = STRIPS * strip_words;
    char *places[BLOCK_SIZE / 2]; /* of each word of the first block */
    for (size_t word = 0; word < block_words; word++)
        places[word] =
            (char *)linear_strip(linear, panel, first + word / strip_words * STRIP_DEPTH) +
            word % strip_words * line_bytes;
    for (size_t block = 0; block < blocks; block++) {
        for (size_t column = 0; column < BLOCK_SIZE; column += QUAD) {
            for (size_t word = 0; word < block_words; word += QUAD) {
                quad quads[QUAD];
                for (size_t i = 0; i < QUAD; i++)
                    memcpy(&quads[i],
                           rows[column + i] + (block * block_words + word) * sizeof(uint32_t),
                           sizeof(quad));
                transpose_quads(quads, places + word, block * bytes + column * sizeof(uint32_t));
            }
        }
    }
}

/* A piece of one column of a panel, which is a piece of a source's row. */
struct piece {
    const struct tensor *weight; /* NULL for padding */
    size_t row, first, count;    /* `count` is whole blocks, and may pass the row's end */
};

static void read_floats(struct piece piece, float *values)
{
    size_t count = piece.weight ? MIN(piece.count, piece.weight->columns - piece.first) : 0;
    memset(values + count, 0, (piece.count - count) * sizeof *values);
    if (!piece.weight) return;
    struct tensor weight = *piece.weight;
    for (size_t i = 0, first = piece.row * weight.columns + piece.first; i < count; i++)
        values[i] = dtype_load(weight.data, weight.dtype, first + i);
}

/* The functions below return a piece's words: in place if the source has them, else in `room`. */

static const void *bf16_words(struct piece piece, uint16_t *room)
{
    const struct tensor *weight = piece.weight;
    if (weight && weight->dtype == SLUICE_BF16 && piece.first + piece.count <= weight->columns)
        return (const char *)weight->data +
               (piece.row * weight->columns + piece.first) * sizeof *room;
    float values[PIECE_DEPTH];
    read_floats(piece, values);
    for (size_t i = 0; i < piece.count; i++)
        room[i] = bf16_from_float(values[i]);
    return room;
}

/* `scales` are the column's, BLOCK_SIZE apart. */
static const void *int8_words(struct piece piece, uint8_t *room, float *scales)
{
    float values[PIECE_DEPTH];
    int32_t levels[PIECE_DEPTH];
    read_floats(piece, values);
    mix_blocks(values, piece.count, values);
    for (size_t i = 0; i < piece.count; i += SPAN_DEPTH) {
        size_t count = MIN(SPAN_DEPTH, piece.count - i);
        float scale = scale_for(values + i, count, INT8_MAX);
        quantize(values + i, count, scale, levels + i);
        scales[(piece.first + i) / SPAN_DEPTH * BLOCK_SIZE] = scale / BLOCK_SIZE;
    }
    for (size_t strip = 0; strip < piece.count; strip += STRIP_DEPTH)
        for (size_t i = 0; i < STRIP_DEPTH; i++)
            room[strip + int8_place(i)] = (uint8_t)(levels[strip + i] + WEIGHT_OFFSET);
    return room;
}

static const void *mxfp4_words(struct piece piece, uint8_t *room, uint8_t *scales)
{
    const struct tensor *weight = piece.weight;
    size_t first = weight ? piece.row * weight->columns + piece.first : 0;
    const uint8_t *from = weight ? weight->mxfp4_scales + first / MXFP4_GROUP : NULL;
    for (size_t i = 0; i < piece.count / MXFP4_GROUP; i++)
        scales[piece.first + i * BLOCK_SIZE] = from ? from[i] : 0;
    return weight ? (const char *)weight->data + first / 2 : memset(room, 0, piece.count / 2);
}

static void pack_weights(const struct linear *linear, uint32_t panel, const struct columns *columns)
{
    size_t depth = (size_t)linear->depth_blocks * BLOCK_SIZE;
    void *scales = panel_scales(linear, panel);
    for (size_t first = 0; first < depth; first += PIECE_DEPTH) {
        uint16_t room[BLOCK_SIZE][PIECE_DEPTH];
        const char *rows[BLOCK_SIZE];
        size_t count = MIN(PIECE_DEPTH, depth - first);
        for (size_t i = 0; i < BLOCK_SIZE; i++) {
            const struct linear_source *source = columns->sources[i];
            struct piece piece = {source ? &source->weight : NULL, columns->rows[i], first, count};
            if (linear->format == WEIGHTS_INT8)
                rows[i] = int8_words(piece, (uint8_t *)room[i], (float *)scales + i);
            else if (linear->format == WEIGHTS_MXFP4)
                rows[i] = mxfp4_words(piece, (uint8_t *)room[i], (uint8_t *)scales + i);
            else
                rows[i] = bf16_words(piece, room[i]);
        }
        transpose_words(linear, panel, first, count / BLOCK_SIZE, rows);
    }
}

/* The transposition takes a little of each row in turn, which no hardware prefetcher follows. So
 * the rows are first brought into the cache, as a few long streams. */
static void fetch_rows(const struct columns *columns)
{
    enum { STREAM_ROWS = BLOCK_SIZE / STRIPS };
    for (size_t step = 0; step < STREAM_ROWS; step++) {
        const char *rows[STRIPS];
        size_t count = 0, bytes = SIZE_MAX;
        for (size_t i = step; i < BLOCK_SIZE; i += STREAM_ROWS) {
            if (!columns->sources[i]) continue;
            const struct tensor *weight = &columns->sources[i]->weight;
            size_t row_bytes = weight->mxfp4_scales ? weight->columns / 2
                                                    : weight->columns * dtype_bytes(weight->dtype);
            rows[count++] = (const char *)weight->data + columns->rows[i] * row_bytes;
            bytes = MIN(bytes, row_bytes);
        }
        for (size_t offset = 0; count > 0 && offset < bytes; offset += CACHE_LINE_BYTES)
            for (size_t i = 0; i < count; i++)
                (void)*(const volatile char *)(rows[i] + offset);
    }
}

static void pack_panel(const void *context, uint32_t panel, uint32_t thread)
{
    (void)thread;
    const struct pack_job *job = context;
    struct columns columns;
    for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
        columns.sources[i] = find_source(job, panel * BLOCK_SIZE + i, &columns.rows[i]);
        const struct tensor *bias = columns.sources[i] ? &columns.sources[i]->bias : NULL;
        job->linear->biases[(size_t)panel * BLOCK_SIZE + i] =
            bias && bias->data ? dtype_load(bias->data, bias->dtype, columns.rows[i]) : 0;
    }
    fetch_rows(&columns);
    pack_weights(job->linear, panel, &columns);
}

static void round_span(const void *context, uint32_t span, uint32_t thread)
{
    (void)thread;
    const struct pack_job *job = context;
    job->kernels->round_to_int16(job->linear, span);
}

void linear_pack(const struct cpu_device *device, struct linear *linear, void *memory,
                 enum linear_kind kind, const struct linear_source *sources)
{
    linear->strips = memory;
    linear->scales = linear->strips + planes_bytes(linear);
    linear->biases = (void *)((char *)memory + weight_bytes(linear));
    struct pack_job job = {device->kernels, linear, kind, sources};
    workers_run(device->workers, linear->panel_count, pack_panel, &job);
    if (linear->format != WEIGHTS_INT16) return;
    linear->gains = linear->biases + bias_count(linear);
    workers_run(device->workers, DIVIDE_UP(linear->depth_blocks, SPAN_BLOCKS), round_span, &job);
}

static float weight_at(const struct linear *linear, size_t panel, size_t column, size_t depth)
{
    size_t scale = depth / SPAN_DEPTH * BLOCK_SIZE + column;
    if (linear->format != WEIGHTS_INT8) {
        const struct strip *strip = linear_strip(linear, panel, depth);
        uint16_t bits = strip->values[block_index(SLUICE_BF16, depth % STRIP_DEPTH, column)];
        if (linear->format == WEIGHTS_BF16) return bf16_to_float(bits);
        const uint8_t *exponents = panel_scales(linear, panel);
        return (float)(int16_t)bits * float_from_bits((uint32_t)exponents[scale] << 23) *
               linear->gains[depth];
    }
    const uint8_t(*words)[BLOCK_SIZE][sizeof(uint32_t)] = linear_strip(linear, panel, depth);
    const float *scales = panel_scales(linear, panel);
    int level = words[depth % 2][column][depth % STRIP_DEPTH / 2] - WEIGHT_OFFSET;
    return (float)level * scales[scale];
}

void linear_unpack_row(const struct linear *linear, uint32_t output, float *values)
{
    for (size_t i = 0; i < linear->depth_blocks * BLOCK_SIZE; i++)
        values[i] = weight_at(linear, output / BLOCK_SIZE, output % BLOCK_SIZE, i);
    if (linear->format == WEIGHTS_INT8)
        mix_blocks(values, (size_t)linear->depth_blocks * BLOCK_SIZE, values);
}
