#include "kernels/cpu/simd/tile.h"

enum {
    STRIP_LINES = sizeof(struct strip) / CACHE_LINE_BYTES,
};

/* A constant once the functions below are inlined, which puts the sums in registers. */
struct shape {
    enum sluice_dtype dtype;
    uint32_t rows, vectors;
};

ALWAYS_INLINE floats load_weights(struct shape shape, const uint16_t *values, uint32_t depth,
                                  uint32_t vector)
{
    if (shape.dtype == SLUICE_FP16)
        return floats_load_fp16(values + block_index(SLUICE_FP16, depth, vector * LANES));
    size_t index = block_index(SLUICE_BF16, depth & ~1u, vector * LANES);
    return weights_of_pairs(words_load(values + index), depth);
}

/* Holds the shorter side in registers while the longer one passes by. */
ALWAYS_INLINE void add_depth(struct shape shape, floats sums[TILE_ROWS][BLOCK_VECTORS],
                             const char *operands, const uint16_t *values, uint32_t depth)
{
    bool holds_weights = shape.vectors <= shape.rows;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
        uint32_t row = holds_weights ? i / shape.vectors : i % shape.rows;
        uint32_t vector = holds_weights ? i % shape.vectors : i / shape.rows;
        sums[row][vector] =
            multiply_add(shape.dtype, load_weights(shape, values, depth, vector),
                         load_operand(shape.dtype, operands, row, depth), sums[row][vector]);
    }
}

ALWAYS_INLINE void add_strip(struct shape shape, floats sums[TILE_ROWS][BLOCK_VECTORS],
                             const char *operands, const uint16_t *values)
{
    UNROLL_STRIP
    for (uint32_t depth = 0; depth < STRIP_DEPTH; depth += depth_step(shape.dtype)) {
        add_depth(shape, sums, operands, values, depth);
        FORGET_LOADS(values);
    }
}

static inline const char *first_strip(struct block_run run, size_t block)
{
    return run.list ? (const char *)run.list[block] : (const char *)(run.first + block);
}

ALWAYS_INLINE void prefetch_ahead(const struct tile *tile, struct prefetch share, size_t block,
                                  size_t plane)
{
    if (share.lines == 0) return;
    size_t first = plane * tile->ahead.plane_strips;
    /* In a panel, shares are runs of the planes and not parts of each strip, which keeps memory
     * reads in order. */
    if (tile->ahead.list)
        prefetch_lines(tile->ahead.list[first + block], share.first_line, share.lines);
    else
        prefetch_lines(tile->ahead.first + first,
                       (size_t)share.first_line * tile->depth_blocks + block * share.lines,
                       share.lines);
}

ALWAYS_INLINE void multiply_slice(struct shape shape, const struct tile *tile, uint32_t slice)
{
    uint32_t first_column = slice * shape.vectors * LANES;
    struct prefetch share =
        prefetch_share(STRIP_LINES, tile->pass, shape.rows, shape.vectors, slice);
    size_t strip_stride =
        (tile->blocks.list ? 1 : tile->blocks.plane_strips) * sizeof(struct strip);

    floats sums[TILE_ROWS][BLOCK_VECTORS];
    float *outputs = tile->sums + first_column;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
        uint32_t row = i / shape.vectors, vector = i % shape.vectors;
        sums[row][vector] = tile->accumulates
                                ? floats_load(outputs + row * tile->stride + vector * LANES)
                                : (floats){0};
    }
    for (size_t block = 0; block < tile->depth_blocks; block++) {
        const char *operands = (const char *)tile->operands +
                               block * TILE_ROWS * BLOCK_SIZE * operand_bytes(shape.dtype);
        const char *values =
            first_strip(tile->blocks, block) + 2 * block_index(shape.dtype, 0, first_column);
        UNROLL_BLOCK
        for (uint32_t strip = 0; strip < STRIPS; strip++) {
            prefetch_ahead(tile, share, block, strip);
            add_strip(shape, sums, operands, (const uint16_t *)values);
            operands += STRIP_DEPTH * operand_bytes(shape.dtype);
            values += strip_stride;
        }
    }
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
        uint32_t row = i / shape.vectors, vector = i % shape.vectors;
        floats_store(outputs + row * tile->stride + vector * LANES, sums[row][vector]);
    }
}

ALWAYS_INLINE void multiply_rows(const struct tile *tile, uint32_t rows)
{
    if (rows > TILE_ROWS) return;
    uint32_t vectors = tile_vectors(rows, TILE_SUMS), slices = BLOCK_VECTORS / vectors;
#pragma GCC unroll 1
    for (uint32_t slice = 0; slice < slices; slice++) {
        if (tile->dtype == SLUICE_BF16)
            multiply_slice((struct shape){SLUICE_BF16, rows, vectors}, tile, slice);
        else
            multiply_slice((struct shape){SLUICE_FP16, rows, vectors}, tile, slice);
    }
}

void tile_multiply(const struct tile *tile)
{
    WITH_CONSTANT_ROWS(multiply_rows, tile);
}
