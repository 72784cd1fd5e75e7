/* A block's walk along its keys, and their way from the pages into shared memory. */
#pragma once

#include "kernels/cuda/attention.h"
#include "kernels/cuda/attention_call.h"
#include "kernels/cuda/fp8.cuh"

constexpr uint32_t ATTENTION_WARPS = 4;
constexpr uint32_t ATTENTION_THREADS = ATTENTION_WARPS * WARP_LANES;
constexpr uint32_t CHUNK_BYTES = 16, CHUNK_ELEMENTS = 8;

/* A matrix in shared memory, in chunks of 16 bytes. Each row permutes its chunks, so that a column
 * of eight rows lies in different banks. */
template <typename Chunk, uint32_t ROWS, uint32_t ROW_CHUNKS>
struct alignas(128) shared_tile {
    Chunk chunks[ROWS * ROW_CHUNKS];

    /* The chunk at (row + row_offset, column + column_offset). The row offset is a multiple of 8,
     * and the column offset has no bit in common with `column`. Given apart, constant offsets
     * cost no register. */
    DEVICE_METHOD Chunk *at(uint32_t row, uint32_t column, uint32_t row_offset = 0,
                            uint32_t column_offset = 0)
    {
        uint32_t bytes = (row * ROW_CHUNKS + (column ^ row % 8)) * CHUNK_BYTES;
        char *near = reinterpret_cast<char *>(chunks) + (bytes ^ column_offset % 8 * CHUNK_BYTES);
        return reinterpret_cast<Chunk *>(near) + (row_offset * ROW_CHUNKS + column_offset / 8 * 8);
    }
};

/* Rows of HEAD 16-bit elements. */
template <uint32_t ROWS, uint32_t HEAD>
using head_tile = shared_tile<uint4, ROWS, HEAD / CHUNK_ELEMENTS>;

/* Steps end at multiples of KEYS and at split boundaries. So they depend on position alone, and a
 * call that begins at a boundary takes the same steps as one that passes it. Row 0 of a step's tile
 * is the multiple of KEYS at or before its beginning. */
template <uint32_t KEYS>
struct key_walk {
    key_range step; /* empty once the walk is over */
    uint32_t split_end;

    DEVICE_METHOD key_walk(const split_grid &grid, key_range keys)
        : step{keys.begin, keys.begin}, split_end(keys.begin)
    {
        advance(grid, keys.end);
    }

    /* `end` is that of the walk's keys. It is read only at the end of a split. */
    DEVICE_METHOD void advance(const split_grid &grid, const uint32_t &end)
    {
        step.begin = step.end;
        if (ends_split()) split_end = min(split_next(grid, step.begin), max(step.begin, end));
        step.end = min((step.begin / KEYS + 1) * KEYS, split_end);
    }

    DEVICE_METHOD bool is_over() const
    {
        return step.begin == step.end;
    }

    DEVICE_METHOD bool ends_split() const
    {
        return step.end == split_end;
    }
};

/* How many chunks of a tile one chunk of a page becomes. */
enum page_packing : uint32_t { PACKING_16_BIT = 1, PACKING_FP8 = 2 };

/* The first chunk that this thread copies of a KV head's keys, as if from page 0. */
template <uint32_t HEAD, page_packing PACKING>
DEVICE_INLINE const uint16_t *own_key_chunk(const attention_call &call, uint32_t kv_head)
{
    constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS / PACKING;
    return page_row(call.input.pages, call.format.head_size / PACKING, threadIdx.x / COLUMNS,
                    kv_head, PAGE_KEYS) +
           threadIdx.x % COLUMNS * CHUNK_ELEMENTS;
}

/* The part of a block table that a walk is in: each lane of a warp holds one entry. */
template <uint32_t KEYS, page_packing PACKING>
struct page_window {
    static constexpr uint32_t WINDOW_KEYS = WARP_LANES * SLUICE_PAGE_TOKENS;

    uint32_t own_page = 0; /* a page outside the walk repeats the nearest inside */

    /* For the first step of a walk whose keys stop at `end`. */
    DEVICE_METHOD void open(const uint32_t *table, key_range step, uint32_t end)
    {
        if (step.begin == step.end) return;
        uint32_t index = step.begin / WINDOW_KEYS * WARP_LANES + threadIdx.x % WARP_LANES;
        own_page =
            table[min(max(index, step.begin / SLUICE_PAGE_TOKENS), (end - 1) / SLUICE_PAGE_TOKENS)];
    }

    /* For each later step. Call it well before load(), to hide the wait for the table. */
    DEVICE_METHOD void follow(const uint32_t *const &table, key_range step, const uint32_t &end)
    {
        if (step.begin % WINDOW_KEYS == 0) open(table, step, end);
    }

    /* Starts to copy K or V. Slots outside the step may hold NaN, so they arrive as zeros. */
    template <uint32_t HEAD>
    DEVICE_METHOD void load(head_tile<KEYS, HEAD> &tile, const attention_call &call, key_range step,
                            const uint16_t *own_chunk, page_half half) const
    {
        constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS / PACKING;
        constexpr uint32_t PASS_ROWS = ATTENTION_THREADS / COLUMNS;
        if (step.begin == step.end) return;
        uint32_t own_row = threadIdx.x / COLUMNS, column = threadIdx.x % COLUMNS;
        uint32_t first_slot = step.begin / KEYS * KEYS;
        uint32_t first_page_row = half * SLUICE_PAGE_TOKENS + first_slot % SLUICE_PAGE_TOKENS;
        uint32_t row_bytes = call.page_row_bytes;
        /* Keys before the step wrap around, so that one comparison tests both ends. */
        uint32_t own_key = first_slot + own_row - step.begin;
        uint32_t key_count = column * CHUNK_BYTES < row_bytes ? step.end - step.begin : 0;
#pragma unroll
        for (uint32_t first = 0; first < KEYS; first += SLUICE_PAGE_TOKENS) {
            uint32_t page = shuffle(own_page, (first_slot + first) / SLUICE_PAGE_TOKENS);
            const char *source =
                reinterpret_cast<const char *>(own_chunk) + page * call.input.pages.page_stride;
#pragma unroll
            for (uint32_t row = 0; row < MIN(KEYS, SLUICE_PAGE_TOKENS); row += PASS_ROWS)
                copy_async(tile.at(own_row + row % 8, column * PACKING, first + row / 8 * 8),
                           source + (size_t)(first_page_row + row) * row_bytes,
                           own_key + first + row < key_count ? CHUNK_BYTES : 0);
        }
    }

    /* Widens fp8 to bf16 in place. A thread takes the chunks that it copied itself, so this goes
     * between its wait and the block's barrier. */
    template <uint32_t HEAD>
    DEVICE_INLINE void widen(head_tile<KEYS, HEAD> &tile)
    {
        if constexpr (PACKING == PACKING_FP8) {
            constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS / PACKING;
            uint32_t own_row = threadIdx.x / COLUMNS, column = threadIdx.x % COLUMNS * PACKING;
#pragma unroll
            for (uint32_t row = 0; row < KEYS; row += ATTENTION_THREADS / COLUMNS) {
                uint4 *own = tile.at(own_row + row % 8, column, row / 8 * 8), words = *own;
                *own = chunk_from_fp8(words.x, words.y);
                *tile.at(own_row + row % 8, column, row / 8 * 8, 1) =
                    chunk_from_fp8(words.z, words.w);
            }
        }
    }
};
