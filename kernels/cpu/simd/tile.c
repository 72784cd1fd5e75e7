#include "kernels/cpu/simd/tile.h"

#include "kernels/host/memory.h"

enum {
    MOST_VECTORS = BLOCK_SIZE / LANES,
    BURSTS = 4, /* of prefetches, in each block */
    BURST_DEPTH = BLOCK_SIZE / BURSTS,
    BURST_LINES = sizeof(struct block) / CACHE_LINE_BYTES / BURSTS,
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
    words pairs = words_load(values + block_index(SLUICE_BF16, depth & ~1u, vector * LANES));
    if (HAS_BF16_DOT) return (floats)pairs;
    return (floats)(depth % 2 ? pairs & 0xffff0000 : pairs << 16);
}

ALWAYS_INLINE floats load_operand(struct shape shape, const char *operands, uint32_t row,
                                  uint32_t depth)
{
    size_t index = row * BLOCK_SIZE + depth;
    if (!operands_are_bf16(shape.dtype)) return floats_splat(((const float *)operands)[index]);
    uint32_t pair;
    memcpy(&pair, operands + index * 2, sizeof pair);
    return (floats)(pair + (words){0});
}

ALWAYS_INLINE floats multiply_add(struct shape shape, floats weights, floats operand, floats sum)
{
#if HAS_BF16_DOT
    if (operands_are_bf16(shape.dtype)) return floats_dot_bf16((words)weights, (words)operand, sum);
#endif
    (void)shape;
    return floats_fma(weights, operand, sum);
}

/* Holds the shorter side in registers while the longer one passes by. */
ALWAYS_INLINE void add_depth(struct shape shape, floats sums[TILE_ROWS][MOST_VECTORS],
                             const char *operands, const uint16_t *values, uint32_t depth)
{
    bool holds_weights = shape.vectors <= shape.rows;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
        uint32_t row = holds_weights ? i / shape.vectors : i % shape.rows;
        uint32_t vector = holds_weights ? i % shape.vectors : i / shape.rows;
        sums[row][vector] =
            multiply_add(shape, load_weights(shape, values, depth, vector),
                         load_operand(shape, operands, row, depth), sums[row][vector]);
    }
}

ALWAYS_INLINE void add_burst(struct shape shape, floats sums[TILE_ROWS][MOST_VECTORS],
                             const char *operands, const uint16_t *values)
{
    uint32_t step = operands_are_bf16(shape.dtype) ? 2 : 1;
#pragma GCC unroll 8
    for (uint32_t depth = 0; depth < BURST_DEPTH; depth += step) {
        add_depth(shape, sums, operands, values, depth);
        /* Keeps the compiler from holding a load over for the next depth, which spills sums. */
        __asm__("" : "+r"(values));
    }
}

static inline const struct block *block_at(struct block_run run, size_t index)
{
    return run.list ? run.list[index] : run.first + index;
}

ALWAYS_INLINE void multiply_slice(struct shape shape, const struct tile *tile, uint32_t slice)
{
    uint32_t slices = MOST_VECTORS / shape.vectors, first_column = slice * shape.vectors * LANES;
    uint32_t lines = DIVIDE_UP(BURST_LINES, tile->passes * slices);
    uint32_t first_line = (tile->pass * slices + slice) * lines * BURSTS;
    if (first_line >= BURST_LINES * BURSTS) first_line = lines = 0;
    size_t operand_bytes = operands_are_bf16(shape.dtype) ? 2 : 4;

    floats sums[TILE_ROWS][MOST_VECTORS];
    float *outputs = tile->sums + first_column;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < shape.rows * shape.vectors; i++) {
        uint32_t row = i / shape.vectors, vector = i % shape.vectors;
        sums[row][vector] = tile->accumulates
                                ? floats_load(outputs + row * tile->stride + vector * LANES)
                                : (floats){0};
    }
    for (size_t block = 0; block < tile->depth_blocks; block++) {
        const char *operands =
            (const char *)tile->operands + block * TILE_ROWS * BLOCK_SIZE * operand_bytes;
        const uint16_t *values =
            block_at(tile->blocks, block)->values + block_index(shape.dtype, 0, first_column);
        const char *ahead =
            (const char *)block_at(tile->ahead, block) + first_line * CACHE_LINE_BYTES;
#pragma GCC unroll 1
        for (uint32_t burst = 0; burst < BURSTS; burst++) {
#pragma GCC unroll 1
            for (uint32_t line = 0; line < lines; line++, ahead += CACHE_LINE_BYTES)
                __builtin_prefetch(ahead, 0, 2);
            add_burst(shape, sums, operands, values);
            operands += BURST_DEPTH * operand_bytes;
            values += BURST_DEPTH * BLOCK_SIZE;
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
    uint32_t vectors = tile_vectors(rows);
#pragma GCC unroll 1
    for (uint32_t slice = 0; slice < MOST_VECTORS / vectors; slice++) {
        if (tile->dtype == SLUICE_BF16)
            multiply_slice((struct shape){SLUICE_BF16, rows, vectors}, tile, slice);
        else
            multiply_slice((struct shape){SLUICE_FP16, rows, vectors}, tile, slice);
    }
}

void tile_multiply(const struct tile *tile)
{
#define ROWS(count)                                                                                \
    if (tile->row_count == (count)) multiply_rows(tile, count)
    ROWS(1);
    ROWS(2);
    ROWS(3);
    ROWS(4);
    ROWS(5);
    ROWS(6);
    ROWS(7);
    ROWS(8);
    ROWS(9);
    ROWS(10);
    ROWS(11);
    ROWS(12);
#undef ROWS
}
