/* Split planning, for every device: cuts a batch into tiles of query rows, and long tiles into
 * splits of keys.
 *
 * A split's boundaries depend on key position alone, and its partials fold in rising order. So it
 * does not change a bit whether one worker folds a tile's splits as it goes, or several write
 * partials that are folded afterwards, and the planner is free to choose by load. */
#pragma once

#include "kernels/device.h"

BEGIN_C

#define PLAN_NO_PARTIAL UINT32_MAX

/* Splits hold `first_keys` until there are `per_doubling` of them; from there on their size
 * doubles each time the position does, up to `most_keys`. Equal sizes give an even grid; otherwise
 * all three are powers of two. */
struct split_grid {
    uint32_t first_keys, most_keys; /* multiples of SLUICE_PAGE_TOKENS */
    uint32_t per_doubling;
};

/* The first boundary after `position`. */
SHARED_INLINE uint32_t split_next(struct split_grid grid, uint32_t position)
{
    uint32_t keys = grid.first_keys;
    if (keys == grid.most_keys) return (position / keys + 1) * keys;
    while (keys < grid.most_keys && position >= keys * grid.per_doubling)
        keys *= 2;
    return (position | (keys - 1)) + 1;
}

/* The last boundary within `budget` keys of `begin`, or else the first after it. */
static inline uint32_t split_run_end(struct split_grid grid, uint32_t begin, uint32_t budget)
{
    uint32_t end = split_next(grid, begin);
    while (split_next(grid, end) - begin <= budget)
        end = split_next(grid, end);
    return end;
}

static inline uint32_t split_count(struct split_grid grid, uint32_t begin, uint32_t end)
{
    uint32_t count = 0;
    for (uint32_t key = begin; key < end; key = split_next(grid, key))
        count++;
    return count;
}

struct key_range {
    uint32_t begin, end; /* empty if begin >= end */
};

SHARED_INLINE struct key_range key_range_meet(struct key_range a, struct key_range b)
{
    struct key_range both = {MAX(a.begin, b.begin), MIN(a.end, b.end)};
    return both;
}

/* The keys of `within` that some query from position `first` to `last` sees. */
SHARED_INLINE struct key_range keys_in_reach(struct key_range within, int64_t first, int64_t last,
                                             uint32_t reach_left, uint32_t reach_right)
{
    int64_t begin = MAX(first - reach_left, (int64_t)within.begin);
    int64_t end = MIN(last + reach_right + 1, (int64_t)within.end);
    struct key_range keys = {begin < end ? (uint32_t)begin : 0, begin < end ? (uint32_t)end : 0};
    return keys;
}

/* Consecutive rows of one sequence, with all their heads. */
struct plan_tile {
    uint32_t first_row, row_count; /* in the batch */
    int32_t first_position;
    uint32_t table_offset;
    struct key_range keys; /* those that some row sees */
    /* A tile that runs as several pieces has one partial row for each piece and row, at
     * first_partial + piece * row_count + row. Otherwise: PLAN_NO_PARTIAL and 1. */
    uint32_t first_partial, piece_count;
    /* Its first pieces, the keys below `shared_end`, are shared work. It has at least one more. */
    uint32_t shared_pieces, shared_end;
};

/* A row of a shared tile. Its partial for piece n is first_partial + n. */
struct plan_member {
    uint32_t row;
    int32_t position;
    uint32_t first_partial;
};

/* A piece: what one worker does for one KV head. It is a whole tile, a run of splits from the
 * tile's start, or one later split. */
struct plan_work {
    uint32_t tile;
    struct key_range keys;
    uint32_t partial; /* the piece's first partial row, or PLAN_NO_PARTIAL to finish the tile */
};

/* Tiles of one kind and their work. A device may have a kernel for each kind. */
struct plan_list {
    struct plan_tile *tiles;
    struct plan_work *work;
    uint32_t tile_count, work_count;
    uint32_t tile_capacity, work_capacity;
};

struct plan_policy {
    struct split_grid grid;
    /* A sequence with at most `decode_rows` queries is one decode tile. A longer one is cut into
     * prefill tiles of `prefill_rows`, whose splits always run one after another. */
    uint32_t decode_rows, prefill_rows;
    /* A decode piece holds at most 1 / `shares` of all decode keys, or one split. */
    uint32_t shares;
    uint32_t shared_rows; /* in a shared tile; 0 shares nothing */
};

struct sluice_plan {
    struct sluice_device *device;
    struct sluice_plan_options options;
    struct plan_policy policy;
    uint32_t partial_capacity; /* partial rows that fit in options.scratch_bytes */

    /* The batch that was set last. */
    struct split_grid grid;
    uint32_t reach_left, reach_right;
    uint32_t row_count;
    struct plan_list decode, prefill;
    /* Keys that several decode tiles have in common, to be done before those. A shared tile's rows
     * are a run of `members`, each of which sees all its keys; its one piece of work has the
     * piece's number as `partial`. */
    struct plan_list shared;
    struct plan_member *members;
    uint32_t member_count;
    struct sharer *sharing; /* scratch */
};

/* Floats in a partial row: an accumulator, a maximum and a sum for each query head. */
static inline size_t plan_partial_floats(const struct sluice_plan_options *options)
{
    return (size_t)options->query_heads * (options->format.head_size + 2);
}

/* Allocates the lists, on the host. Call plan_release() even if this fails. */
MUST_USE bool plan_init(struct sluice_plan *plan, struct sluice_device *device,
                        const struct sluice_plan_options *options,
                        const struct plan_policy *policy);
void plan_release(struct sluice_plan *plan);

/* Fills the lists from a batch within the plan's limits. */
void plan_fill(struct sluice_plan *plan, const struct sluice_batch *batch);

END_C
