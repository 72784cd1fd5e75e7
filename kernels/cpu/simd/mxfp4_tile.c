#include "kernels/cpu/simd/mxfp4_tile.h"

#include "kernels/cpu/mxfp4.h"
#include "kernels/host/memory.h"

enum {
    PAIRS = STRIP_DEPTH / 2,
    REGISTER_ROWS = TILE_ROWS / 3, /* more would leave no registers for the unpacking */
    CHUNK_BLOCKS = 8,              /* unpacked at a time, to stay in the first-level cache */
    AHEAD_BLOCKS = 8,
};

struct mxfp4_run {
    const struct mxfp4_block *blocks;
    const struct mxfp4_drops *drops;
    uint32_t count;
};

/* What to subtract from both bf16 of each lane, for one vector of a block's columns. */
ALWAYS_INLINE words load_drops(const struct mxfp4_drops *drops, uint32_t vector)
{
    words drop = words_load_bytes(drops->columns + vector * LANES);
    return drop << 7 | drop << 23;
}

ALWAYS_INLINE void unpack(const struct mxfp4_block *block, uint32_t strip, uint32_t vector,
                          words drops, words pairs[PAIRS])
{
    const uint16_t *codes = block->codes[strip] + 2 * vector * LANES;
    if (vector * sizeof(words) % CACHE_LINE_BYTES == 0)
        __builtin_prefetch((const char *)codes + AHEAD_BLOCKS * sizeof *block, 0, 2);
    words_look_up_nibbles(words_load(codes), mxfp4_table, pairs);
#pragma GCC unroll 4
    for (uint32_t pair = 0; pair < PAIRS; pair++)
        pairs[pair] = words_subtract_halves(pairs[pair], drops);
}

ALWAYS_INLINE void add_strip(floats sums[REGISTER_ROWS], uint32_t rows, const char *operands,
                             const words pairs[PAIRS])
{
    UNROLL_STRIP
    for (uint32_t depth = 0; depth < STRIP_DEPTH; depth += depth_step(SLUICE_BF16)) {
        floats weights = weights_of_pairs(pairs[depth / 2], depth);
#pragma GCC unroll 4
        for (uint32_t row = 0; row < rows; row++)
            sums[row] = multiply_add(SLUICE_BF16, weights,
                                     load_operand(SLUICE_BF16, operands, row, depth), sums[row]);
    }
}

/* Few rows wait for memory, so their weights never leave the registers. */
ALWAYS_INLINE void multiply_in_registers(struct mxfp4_run run, const char *operands, uint32_t rows,
                                         float *outputs)
{
    floats sums[BLOCK_VECTORS][REGISTER_ROWS] = {0};
    for (size_t block = 0; block < run.count; block++) {
        words drops[BLOCK_VECTORS];
#pragma GCC unroll 8
        for (uint32_t vector = 0; vector < BLOCK_VECTORS; vector++)
            drops[vector] = load_drops(&run.drops[block], vector);
#pragma GCC unroll 1
        for (uint32_t strip = 0; strip < STRIPS; strip++) {
            size_t first = block * TILE_ROWS * BLOCK_SIZE + strip * STRIP_DEPTH;
            const char *strip_operands = operands + first * operand_bytes(SLUICE_BF16);
#pragma GCC unroll 8
            for (uint32_t vector = 0; vector < BLOCK_VECTORS; vector++) {
                words pairs[PAIRS];
                unpack(&run.blocks[block], strip, vector, drops[vector], pairs);
                add_strip(sums[vector], rows, strip_operands, pairs);
                FORGET_LOADS(strip_operands);
            }
        }
    }
#pragma GCC unroll 32
    for (uint32_t i = 0; i < rows * BLOCK_VECTORS; i++)
        floats_store(outputs + i * LANES, sums[i % BLOCK_VECTORS][i / BLOCK_VECTORS]);
}

/* Into the planes of `struct linear`. */
static void unpack_chunk(struct mxfp4_run chunk, struct strip planes[STRIPS][CHUNK_BLOCKS])
{
    for (uint32_t block = 0; block < chunk.count; block++) {
        for (uint32_t vector = 0; vector < BLOCK_VECTORS; vector++) {
            words drops = load_drops(&chunk.drops[block], vector), pairs[PAIRS];
            for (uint32_t strip = 0; strip < STRIPS; strip++) {
                unpack(&chunk.blocks[block], strip, vector, drops, pairs);
                uint16_t *values = planes[strip][block].values;
                for (uint32_t pair = 0; pair < PAIRS; pair++)
                    memcpy(values + block_index(SLUICE_BF16, 2 * pair, vector * LANES),
                           &pairs[pair], sizeof *pairs);
            }
        }
    }
}

/* Many rows share each unpacking. */
static void multiply_in_chunks(struct mxfp4_run run, struct operands rows, uint32_t first_row,
                               uint32_t row_count, float *sums)
{
    struct strip planes[STRIPS][CHUNK_BLOCKS];
    struct block_run unpacked = {.first = planes[0], .plane_strips = CHUNK_BLOCKS};
    struct tile tile = {
        .dtype = SLUICE_BF16, .blocks = unpacked, .ahead = unpacked, .stride = BLOCK_SIZE};
    for (uint32_t block = 0; block < run.count; block += CHUNK_BLOCKS) {
        tile.depth_blocks = MIN(CHUNK_BLOCKS, run.count - block);
        tile.accumulates = block > 0;
        unpack_chunk((struct mxfp4_run){run.blocks + block, run.drops + block, tile.depth_blocks},
                     planes);
        for (uint32_t row = 0; row < row_count; row += TILE_ROWS) {
            tile.operands = operand_at(rows, SLUICE_BF16, first_row + row, block * BLOCK_SIZE);
            tile.row_count = MIN(TILE_ROWS, row_count - row);
            tile.sums = sums + row * BLOCK_SIZE;
            tile_multiply(&tile);
        }
    }
}

void mxfp4_multiply(const struct linear *linear, uint32_t panel, struct operands rows,
                    uint32_t first_row, uint32_t row_count, float *sums)
{
    size_t first = (size_t)panel * linear->depth_blocks;
    struct mxfp4_run run = {linear->mxfp4_blocks + first, linear->mxfp4_drops + first,
                            linear->depth_blocks};
    const char *operands = operand_at(rows, SLUICE_BF16, first_row, 0);
    if (row_count > REGISTER_ROWS) multiply_in_chunks(run, rows, first_row, row_count, sums);
#pragma GCC unroll 4
    for (uint32_t count = 1; count <= REGISTER_ROWS; count++)
        if (row_count == count) multiply_in_registers(run, operands, count, sums);
}
