#include "kernels/plan.h"

#include <stdlib.h>

#include "base/check.h"
#include "kernels/plan_sharing.h"

/* Far more parallel splits than any device has workers. */
enum { MOST_PARTIAL_ROWS = 1 << 16 };

static bool list_init(struct plan_list *list, uint32_t tile_capacity, uint32_t work_capacity)
{
    *list = (struct plan_list){
        .tiles = calloc(tile_capacity, sizeof *list->tiles),
        .work = calloc(work_capacity, sizeof *list->work),
        .tile_capacity = tile_capacity,
        .work_capacity = work_capacity,
    };
    return list->tiles && list->work;
}

bool plan_init(struct sluice_plan *plan, struct sluice_device *device,
               const struct sluice_plan_options *options, const struct plan_policy *policy)
{
    size_t partial_rows = options->scratch_bytes / (plan_partial_floats(options) * sizeof(float));
    *plan = (struct sluice_plan){
        .device = device,
        .options = *options,
        .policy = *policy,
        .partial_capacity = (uint32_t)MIN(partial_rows, MOST_PARTIAL_ROWS),
        .grid = policy->grid,
    };
    uint32_t sequences = options->max_sequences;
    uint32_t prefill_tiles = sequences + options->max_rows / policy->prefill_rows;
    uint32_t shared_tiles = MAX(plan->partial_capacity, 1); /* each fills a partial at least */
    plan->members = calloc(sequences, sizeof *plan->members);
    if (plan->members && sharing_init(plan) &&
        list_init(&plan->shared, shared_tiles, shared_tiles) &&
        list_init(&plan->decode, sequences, sequences + plan->partial_capacity) &&
        list_init(&plan->prefill, prefill_tiles, prefill_tiles))
        return true;
    return FAIL_NO_MEMORY(&device->error);
}

void plan_release(struct sluice_plan *plan)
{
    free(plan->decode.tiles);
    free(plan->decode.work);
    free(plan->prefill.tiles);
    free(plan->prefill.work);
    free(plan->shared.tiles);
    free(plan->shared.work);
    free(plan->members);
    free(plan->sharing);
}

static struct split_grid forced_grid(const struct sluice_batch *batch)
{
    uint32_t longest = 1;
    for (uint32_t i = 0; i < batch->sequence_count; i++)
        longest = MAX(longest, batch->sequences[i].key_count);
    uint64_t pages = DIVIDE_UP(longest, SLUICE_PAGE_TOKENS);
    uint32_t keys = (uint32_t)DIVIDE_UP(pages, batch->split_count) * SLUICE_PAGE_TOKENS;
    return (struct split_grid){keys, keys, 1};
}

static void add_tiles(struct sluice_plan *plan, const struct sluice_sequence *sequence)
{
    bool is_decode = sequence->query_count <= plan->policy.decode_rows;
    struct plan_list *list = is_decode ? &plan->decode : &plan->prefill;
    uint32_t tile_rows = is_decode ? plan->policy.decode_rows : plan->policy.prefill_rows;
    for (uint32_t row = 0; row < sequence->query_count; row += tile_rows) {
        uint32_t row_count = MIN(tile_rows, sequence->query_count - row);
        int64_t first = (int64_t)sequence->first_position + row;
        CHECK(list->tile_count < list->tile_capacity);
        list->tiles[list->tile_count++] = (struct plan_tile){
            .first_row = plan->row_count + row,
            .row_count = row_count,
            .first_position = (int32_t)first,
            .table_offset = sequence->table_offset,
            .keys = keys_in_reach((struct key_range){0, sequence->key_count}, first,
                                  first + row_count - 1, plan->reach_left, plan->reach_right),
            .first_partial = PLAN_NO_PARTIAL,
            .piece_count = 1,
        };
    }
    plan->row_count += sequence->query_count;
}

static void add_work(struct plan_list *list, uint32_t tile, struct key_range keys, uint32_t partial)
{
    CHECK(list->work_count < list->work_capacity);
    list->work[list->work_count++] = (struct plan_work){tile, keys, partial};
}

/* Where a tile's first piece ends: it takes one split, and more while it has at most `budget` keys.
 * Only the first may take several, since folding its splits is how the whole fold begins. */
static uint32_t first_piece_end(struct split_grid grid, struct key_range keys, uint32_t budget)
{
    return keys.end - keys.begin <= budget ? keys.end : split_run_end(grid, keys.begin, budget);
}

/* The most keys that should go to one worker. */
static uint32_t piece_budget(const struct sluice_plan *plan)
{
    uint64_t all_keys = 0;
    for (uint32_t i = 0; i < plan->decode.tile_count; i++)
        all_keys += plan->decode.tiles[i].keys.end - plan->decode.tiles[i].keys.begin;
    uint64_t share = MIN(all_keys / plan->policy.shares, SLUICE_MAX_KEYS);
    return MAX((uint32_t)share, plan->grid.first_keys);
}

/* A piece of work for each split of the tile from `key` on. */
static void add_later_pieces(struct sluice_plan *plan, uint32_t index, uint32_t key)
{
    const struct plan_tile *tile = &plan->decode.tiles[index];
    for (uint32_t piece = tile->shared_pieces + 1; piece < tile->piece_count; piece++) {
        struct key_range keys = {key, key < tile->keys.end ? split_next(plan->grid, key) : key};
        add_work(&plan->decode, index, key_range_meet(keys, tile->keys),
                 tile->first_partial + piece * tile->row_count);
        key = keys.end;
    }
}

/* Decides the pieces of a tile that shares none, and returns the first one's keys. */
static struct key_range cut_tile(const struct sluice_plan *plan, struct plan_tile *tile,
                                 uint32_t forced_splits, uint32_t budget, uint32_t *partials)
{
    struct key_range keys = tile->keys;
    uint32_t end =
        forced_splits ? plan->grid.first_keys : first_piece_end(plan->grid, keys, budget);
    uint64_t pieces = forced_splits ? forced_splits : 1 + split_count(plan->grid, end, keys.end);
    if (pieces == 1 || pieces * tile->row_count > plan->partial_capacity - *partials) return keys;
    tile->first_partial = *partials;
    tile->piece_count = (uint32_t)pieces;
    *partials += tile->piece_count * tile->row_count;
    return (struct key_range){keys.begin, MIN(keys.end, end)};
}

/* Each tile's first piece comes first. The later ones are smaller, and fill the gaps at the end. */
static void add_decode_work(struct sluice_plan *plan, const struct sluice_batch *batch)
{
    struct plan_list *list = &plan->decode;
    uint32_t budget = piece_budget(plan), partials = 0;
    if (batch->host_tables && plan->policy.shared_rows > 0 && batch->split_count == 0)
        partials = sharing_plan(plan, batch->host_tables, budget);
    for (uint32_t i = 0; i < list->tile_count; i++) {
        struct plan_tile *tile = &list->tiles[i];
        struct key_range first = {tile->shared_end,
                                  MIN(split_next(plan->grid, tile->shared_end), tile->keys.end)};
        if (tile->shared_pieces == 0)
            first = cut_tile(plan, tile, batch->split_count, budget, &partials);
        add_work(list, i, first, tile->first_partial + tile->shared_pieces);
    }
    for (uint32_t i = 0; i < list->tile_count; i++)
        add_later_pieces(plan, i, list->work[i].keys.end);
}

void plan_fill(struct sluice_plan *plan, const struct sluice_batch *batch)
{
    plan->grid = batch->split_count ? forced_grid(batch) : plan->policy.grid;
    plan->reach_left = batch->reach_left;
    plan->reach_right = batch->reach_right;
    plan->row_count = 0;
    plan->decode.tile_count = plan->decode.work_count = 0;
    plan->prefill.tile_count = plan->prefill.work_count = 0;
    plan->shared.tile_count = plan->shared.work_count = plan->member_count = 0;
    for (uint32_t i = 0; i < batch->sequence_count; i++)
        add_tiles(plan, &batch->sequences[i]);

    add_decode_work(plan, batch);
    /* Under a causal mask the last tiles are the longest, so they start first. */
    for (uint32_t i = plan->prefill.tile_count; i-- > 0;)
        add_work(&plan->prefill, i, plan->prefill.tiles[i].keys, PLAN_NO_PARTIAL);
}
