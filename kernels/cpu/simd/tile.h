/* The micro-kernel for bf16 weights, keys and values: up to TILE_ROWS rows against a run of
 * blocks. Each output is summed over the depth in rising order, at any number of rows. */
#pragma once

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/vector.h"
#include "kernels/host/memory.h"

_Static_assert(MOST_TILE_ROWS % TILE_ROWS == 0, "operands_bytes() must hold whole tiles");

enum {
    BLOCK_VECTORS = BLOCK_SIZE / LANES,
    /* How far a single walk through a panel prefetches in each plane, to cover memory's latency. */
    STREAM_AHEAD_BYTES = 1024,
};

/* Unrolled, instrumented or emulated vector code would take minutes to compile. AVX2's tiles read
 * every other cache line, and rely on the prefetcher that follows one instruction's stride: so
 * there each of a block's planes gets its own instructions. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(VECTORS_ARE_EMULATED)
#define UNROLL_STRIP _Pragma("GCC unroll 1")
#define UNROLL_BLOCK _Pragma("GCC unroll 1")
#elif LANES == 8
#define UNROLL_STRIP _Pragma("GCC unroll 8")
#define UNROLL_BLOCK _Pragma("GCC unroll 4")
#else
#define UNROLL_STRIP _Pragma("GCC unroll 8")
#define UNROLL_BLOCK _Pragma("GCC unroll 1")
#endif

/* Keeps the compiler from holding on to what it loaded through `pointer`, which spills sums. */
#define FORGET_LOADS(pointer) __asm__ volatile("" : "+r"(pointer))

/* Calls function(tile, tile->row_count) with the count as a constant. */
#define WITH_ROWS(function, tile, count)                                                           \
    if ((tile)->row_count == (count)) function(tile, count)
#define WITH_CONSTANT_ROWS(function, tile)                                                         \
    WITH_ROWS(function, tile, 1);                                                                  \
    WITH_ROWS(function, tile, 2);                                                                  \
    WITH_ROWS(function, tile, 3);                                                                  \
    WITH_ROWS(function, tile, 4);                                                                  \
    WITH_ROWS(function, tile, 5);                                                                  \
    WITH_ROWS(function, tile, 6);                                                                  \
    WITH_ROWS(function, tile, 7);                                                                  \
    WITH_ROWS(function, tile, 8);                                                                  \
    WITH_ROWS(function, tile, 9);                                                                  \
    WITH_ROWS(function, tile, 10);                                                                 \
    WITH_ROWS(function, tile, 11);                                                                 \
    WITH_ROWS(function, tile, 12)

/* Vectors across a tile of `rows` rows. If they span less than a block, it takes several slices. */
static inline uint32_t tile_vectors(uint32_t rows, uint32_t most_sums)
{
    uint32_t vectors = BLOCK_VECTORS;
    while (rows * vectors > most_sums)
        vectors /= 2;
    return vectors;
}

/* A tile's place among those that go through the same strips. */
struct pass {
    uint32_t rows_before, all_rows;
};

/* A slice's share of the prefetching: `lines` lines for each strip that it multiplies. */
struct prefetch {
    uint32_t first_line, lines;
};

/* Shares are in proportion to the arithmetic, so that memory is kept busy throughout. */
static inline struct prefetch prefetch_share(uint32_t strip_lines, struct pass pass, uint32_t rows,
                                             uint32_t vectors, uint32_t slice)
{
    uint32_t before = pass.rows_before * BLOCK_VECTORS + slice * rows * vectors;
    uint32_t all = pass.all_rows * BLOCK_VECTORS;
    uint32_t first_line = DIVIDE_UP(strip_lines * before, all);
    uint32_t end_line = DIVIDE_UP(strip_lines * (before + rows * vectors), all);
    return (struct prefetch){first_line, end_line - first_line};
}

/* A slice narrower than a block skips cache lines, and the hardware then fetches them too late. */
ALWAYS_INLINE void prefetch_near(uint32_t vectors, const char *line)
{
    if (vectors < BLOCK_VECTORS) __builtin_prefetch(line + STREAM_AHEAD_BYTES, 0, 3);
}

ALWAYS_INLINE void prefetch_lines(const void *memory, size_t first, size_t count)
{
#pragma GCC unroll 1
    for (size_t line = first; line < first + count; line++)
        __builtin_prefetch((const char *)memory + line * CACHE_LINE_BYTES, 0, 2);
}

/* Operands are [tile, depth block, row in tile, BLOCK_SIZE], so the micro-kernel reads them at
 * constant offsets. They are bf16 where the dot instruction takes them, and otherwise floats. */
static inline bool operands_are_bf16(enum sluice_dtype block_dtype)
{
    return HAS_BF16_DOT && block_dtype == SLUICE_BF16;
}

static inline size_t operand_bytes(enum sluice_dtype block_dtype)
{
    return operands_are_bf16(block_dtype) ? 2 : 4;
}

static inline void *operand_at(struct operands operands, enum sluice_dtype block_dtype, size_t row,
                               size_t depth)
{
    size_t block = row / TILE_ROWS * operands.depth_blocks + depth / BLOCK_SIZE;
    size_t index = (block * TILE_ROWS + row % TILE_ROWS) * BLOCK_SIZE + depth % BLOCK_SIZE;
    return (char *)operands.data + index * operand_bytes(block_dtype);
}

/* Stores LANES operands from `depth` on. */
static inline void operand_store(struct operands operands, enum sluice_dtype block_dtype,
                                 size_t row, size_t depth, floats value)
{
    void *to = operand_at(operands, block_dtype, row, depth);
#if HAS_BF16_DOT
    if (operands_are_bf16(block_dtype)) {
        floats_store_bf16(to, value);
        return;
    }
#endif
    floats_store(to, value);
}

/* The depths that one multiply_add() takes. */
ALWAYS_INLINE uint32_t depth_step(enum sluice_dtype block_dtype)
{
    return operands_are_bf16(block_dtype) ? 2 : 1;
}

ALWAYS_INLINE floats floats_of_pairs(words pairs, size_t odd)
{
    return (floats)(odd ? pairs & 0xffff0000 : pairs << 16);
}

/* For multiply_add(), from the lanes of bf16 pairs that hold `depth`. */
ALWAYS_INLINE floats weights_of_pairs(words pairs, uint32_t depth)
{
    return HAS_BF16_DOT ? (floats)pairs : floats_of_pairs(pairs, depth % 2);
}

/* For multiply_add(), in every lane. `operands` is in the first row of a tile. */
ALWAYS_INLINE floats load_operand(enum sluice_dtype block_dtype, const char *operands, uint32_t row,
                                  uint32_t depth)
{
    size_t index = row * BLOCK_SIZE + depth;
    if (!operands_are_bf16(block_dtype)) return floats_splat(((const float *)operands)[index]);
    uint32_t pair;
    memcpy(&pair, operands + index * 2, sizeof pair);
    return (floats)(pair + (words){0});
}

ALWAYS_INLINE floats multiply_add(enum sluice_dtype block_dtype, floats weights, floats operand,
                                  floats sum)
{
#if HAS_BF16_DOT
    if (operands_are_bf16(block_dtype)) return floats_dot_bf16((words)weights, (words)operand, sum);
#endif
    (void)block_dtype;
    return floats_fma(weights, operand, sum);
}

/* Whole blocks that are listed, or with no list, a panel's: those that follow `first` in its
 * planes. */
struct block_run {
    const struct block *const *list;
    const struct strip *first;
    size_t plane_strips;
};

/* [STRIPS] runs of strips, `plane_strips` apart in the list, or with no list, from `first` on. */
struct strip_planes {
    const struct strip *const *list;
    const struct strip *first;
    size_t plane_strips;
};

struct tile {
    enum sluice_dtype dtype; /* of the blocks */
    const void *operands;    /* operand_at() of the tile's first row */
    uint32_t row_count, depth_blocks;
    struct block_run blocks;
    float *sums; /* [row_count, stride], of which BLOCK_SIZE columns are written */
    size_t stride;
    bool accumulates;          /* continues from `sums` rather than from zero */
    struct strip_planes ahead; /* as many strips, which will be needed later */
    struct pass pass;
};

#define tile_multiply PER_BUILD(tile_multiply)
void tile_multiply(const struct tile *tile);
