#include "kernels/plan.h"

#include <stdlib.h>

#include "base/check.h"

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
    if (list_init(&plan->decode, sequences, sequences + plan->partial_capacity) &&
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
    if (keys.end - keys.begin <= budget) return keys.end;
    uint32_t end = split_next(grid, keys.begin);
    while (split_next(grid, end) - keys.begin <= budget)
        end = split_next(grid, end);
    return end;
}

static uint32_t count_splits(struct split_grid grid, struct key_range keys)
{
    uint32_t count = 0;
    for (uint32_t key = keys.begin; key < keys.end; key = split_next(grid, key))
        count++;
    return count;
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
    for (uint32_t piece = 1; piece < tile->piece_count; piece++) {
        struct key_range keys = {key, key < tile->keys.end ? split_next(plan->grid, key) : key};
        add_work(&plan->decode, index, key_range_meet(keys, tile->keys),
                 tile->first_partial + piece * tile->row_count);
        key = keys.end;
    }
}

/* Each tile's first piece comes first. The later ones are smaller, and fill the gaps at the end. */
static void add_decode_work(struct sluice_plan *plan, uint32_t forced_splits)
{
    struct plan_list *list = &plan->decode;
    uint32_t budget = piece_budget(plan), partials = 0;
    for (uint32_t i = 0; i < list->tile_count; i++) {
        struct plan_tile *tile = &list->tiles[i];
        struct key_range first = tile->keys, rest = tile->keys;
        rest.begin =
            forced_splits ? plan->grid.first_keys : first_piece_end(plan->grid, first, budget);
        uint64_t pieces = forced_splits ? forced_splits : 1 + count_splits(plan->grid, rest);
        if (pieces > 1 && pieces * tile->row_count <= plan->partial_capacity - partials) {
            first.end = MIN(first.end, rest.begin);
            tile->first_partial = partials;
            tile->piece_count = (uint32_t)pieces;
            partials += tile->piece_count * tile->row_count;
        }
        add_work(list, i, first, tile->first_partial);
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
    for (uint32_t i = 0; i < batch->sequence_count; i++)
        add_tiles(plan, &batch->sequences[i]);

    add_decode_work(plan, batch->split_count);
    /* Under a causal mask the last tiles are the longest, so they start first. */
    for (uint32_t i = plan->prefill.tile_count; i-- > 0;)
        add_work(&plan->prefill, i, plan->prefill.tiles[i].keys, PLAN_NO_PARTIAL);
}
