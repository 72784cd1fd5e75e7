/* A block's walk along its keys, and their way from the pages into shared memory. */
#pragma once

#include "kernels/cuda/attention.h"
#include "kernels/cuda/attention_call.h"
#include "kernels/cuda/ptx.cuh"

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

/* How much of a row's chunk is inside the head. */
DEVICE_INLINE uint32_t chunk_bytes(uint32_t head_size, uint32_t column)
{
    uint32_t first = column * CHUNK_ELEMENTS;
    return first < head_size ? min(head_size - first, CHUNK_ELEMENTS) * 2 : 0;
}

/* Steps end at multiples of KEYS and at split boundaries. So they depend on position alone, and a
 * call that begins at a boundary takes the same steps as one that passes it. */
template <uint32_t KEYS>
struct key_walk {
    key_range step; /* empty once the walk is over */
    uint32_t split_end, end;

    DEVICE_METHOD key_walk(const split_grid &grid, key_range keys)
        : step{keys.begin, keys.begin}, split_end(keys.begin), end(max(keys.begin, keys.end))
    {
        advance(grid);
    }

    DEVICE_METHOD void advance(const split_grid &grid)
    {
        step.begin = step.end;
        if (ends_split()) split_end = min(split_next(grid, step.begin), end);
        step.end = min(first_slot() + KEYS, split_end);
    }

    DEVICE_METHOD bool is_over() const
    {
        return step.begin == end;
    }

    DEVICE_METHOD bool ends_split() const
    {
        return step.end == split_end;
    }

    /* The key that row 0 of the step's tile stands for. */
    DEVICE_METHOD uint32_t first_slot() const
    {
        return step.begin / KEYS * KEYS;
    }
};

/* The first chunk that this thread copies of a KV head's keys, as if from page 0. */
template <uint32_t HEAD>
DEVICE_INLINE const uint16_t *own_key_chunk(const attention_call &call, uint32_t kv_head)
{
    constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS;
    return page_row(call.input.pages, call.format.head_size, threadIdx.x / COLUMNS, kv_head,
                    PAGE_KEYS) +
           threadIdx.x % COLUMNS * CHUNK_ELEMENTS;
}

/* The pages of one step. Look them up well before loading, to hide the wait for the table. */
template <uint32_t KEYS>
struct step_pages {
    static constexpr uint32_t PAGE_KEYS_USED = MIN(KEYS, SLUICE_PAGE_TOKENS);
    static constexpr uint32_t COUNT = KEYS / PAGE_KEYS_USED;

    key_range keys;
    uint32_t pages[COUNT];

    DEVICE_METHOD step_pages(const uint32_t *table, const key_walk<KEYS> &walk) : keys(walk.step)
    {
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i++) {
            uint32_t first = walk.first_slot() + i * PAGE_KEYS_USED;
            bool is_seen = max(first, keys.begin) < min(first + PAGE_KEYS_USED, keys.end);
            pages[i] = is_seen ? table[first / SLUICE_PAGE_TOKENS] : 0;
        }
    }

    /* Starts to copy K or V. Slots outside the step may hold NaN, so they arrive as zeros. */
    template <uint32_t HEAD>
    DEVICE_METHOD void load(head_tile<KEYS, HEAD> &tile, const attention_call &call,
                            const uint16_t *own_chunk, page_half half) const
    {
        if (keys.end - keys.begin == KEYS && call.format.head_size == HEAD)
            load_rows<HEAD, true>(tile, call, own_chunk, half);
        else if (keys.begin != keys.end)
            load_rows<HEAD, false>(tile, call, own_chunk, half);
    }

  private:
    template <uint32_t HEAD, bool IS_WHOLE>
    DEVICE_METHOD void load_rows(head_tile<KEYS, HEAD> &tile, const attention_call &call,
                                 const uint16_t *own_chunk, page_half half) const
    {
        constexpr uint32_t COLUMNS = HEAD / CHUNK_ELEMENTS, PASS_ROWS = ATTENTION_THREADS / COLUMNS;
        uint32_t own_row = threadIdx.x / COLUMNS, column = threadIdx.x % COLUMNS;
        uint32_t row_elements = IS_WHOLE ? HEAD : page_row_elements(call.format.head_size);
        uint32_t first_slot = keys.begin / KEYS * KEYS;
        uint32_t first_row = half * SLUICE_PAGE_TOKENS + first_slot % SLUICE_PAGE_TOKENS;
        uint32_t bytes = chunk_bytes(call.format.head_size, column);
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i++) {
            auto *source =
                reinterpret_cast<const uint16_t *>(reinterpret_cast<const char *>(own_chunk) +
                                                   pages[i] * call.input.pages.page_stride);
#pragma unroll IS_WHOLE ? PAGE_KEYS_USED : 1
            for (uint32_t pass = 0; pass < PAGE_KEYS_USED; pass += PASS_ROWS) {
                uint32_t row = i * PAGE_KEYS_USED + pass, key = first_slot + row + own_row;
                bool is_seen = key >= keys.begin && key < keys.end;
                copy_async(tile.at(own_row + row % 8, column, row / 8 * 8),
                           source + (first_row + pass) * row_elements,
                           IS_WHOLE  ? CHUNK_BYTES
                           : is_seen ? bytes
                                     : 0);
            }
        }
    }
};
