/* Sorted by their block tables, rows that share a run of first pages are neighbours, at every depth
 * of the tree of prefixes. So each split is read once for each run of neighbours that share it. */
#include "kernels/plan_sharing.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

struct sharer {
    struct plan_tile *tile;
    const uint32_t *pages;
    uint32_t page_count; /* that it could share: the one with its last key stays its own */
    uint32_t
        usual_pages; /* that it has in common with one that was picked: comparisons skip them */
    uint32_t shared_keys; /* with the sharer before it */
};

struct planner {
    struct sluice_plan *plan;
    uint32_t budget, partials;
};

bool sharing_init(struct sluice_plan *plan)
{
    plan->sharing = calloc(plan->options.max_sequences, sizeof *plan->sharing);
    return plan->sharing != NULL;
}

/* How many first pages the two have in common, given that they have `same`. */
static uint32_t common_pages(const struct sharer *a, const struct sharer *b, uint32_t same)
{
    enum { STRIDE = 64 };
    uint32_t most = MIN(a->page_count, b->page_count);
    while (same + STRIDE <= most &&
           memcmp(a->pages + same, b->pages + same, STRIDE * sizeof *a->pages) == 0)
        same += STRIDE;
    while (same < most && a->pages[same] == b->pages[same])
        same++;
    return same;
}

static int by_pages(const void *a, const void *b)
{
    const struct sharer *left = a, *right = b;
    uint32_t same = common_pages(left, right, MIN(left->usual_pages, right->usual_pages));
    if (same < MIN(left->page_count, right->page_count))
        return left->pages[same] < right->pages[same] ? -1 : 1;
    int order = (int)left->page_count - (int)right->page_count;
    return order ? order : (int)(left->tile - right->tile);
}

static uint32_t list_sharers(struct sluice_plan *plan, const uint32_t *tables)
{
    struct sharer *sharers = plan->sharing;
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->decode.tile_count; i++) {
        struct plan_tile *tile = &plan->decode.tiles[i];
        if (tile->row_count == 1 && tile->keys.begin == 0 && tile->keys.end > plan->grid.first_keys)
            sharers[count++] =
                (struct sharer){tile, tables + tile->table_offset,
                                .page_count = (tile->keys.end - 1) / SLUICE_PAGE_TOKENS};
    }
    for (uint32_t i = 0; i < count; i++)
        sharers[i].usual_pages = common_pages(&sharers[i], &sharers[count / 2], 0);
    qsort(sharers, count, sizeof *sharers, by_pages);
    for (uint32_t i = 1; i < count; i++) {
        uint32_t usual = MIN(sharers[i - 1].usual_pages, sharers[i].usual_pages);
        sharers[i].shared_keys =
            common_pages(&sharers[i - 1], &sharers[i], usual) * SLUICE_PAGE_TOKENS;
    }
    return count;
}

/* The end of the run from `first` whose sharers all have the same keys below `key`. */
static uint32_t run_end(const struct sharer *sharers, uint32_t first, uint32_t end, uint32_t key)
{
    uint32_t next = first + 1;
    while (next < end && sharers[next].shared_keys >= key)
        next++;
    return next;
}

/* Cuts a run into tiles of about equal size, which take their next piece together. */
static void add_shared_piece(struct sluice_plan *plan, uint32_t first, uint32_t end,
                             struct key_range keys)
{
    struct plan_list *list = &plan->shared;
    const struct plan_tile *leader = plan->sharing[first].tile;
    uint32_t piece = leader->shared_pieces;
    for (uint32_t tiles = DIVIDE_UP(end - first, plan->policy.shared_rows); tiles > 0; tiles--) {
        uint32_t rows = (end - first) / tiles;
        CHECK(list->work_count < list->work_capacity);
        list->work[list->work_count++] = (struct plan_work){list->tile_count, keys, piece};
        list->tiles[list->tile_count++] = (struct plan_tile){
            .first_row = first,
            .row_count = rows,
            .first_position = (int32_t)keys.end,
            .table_offset = leader->table_offset,
            .keys = keys,
        };
        for (; rows > 0; rows--, first++) {
            plan->sharing[first].tile->shared_pieces++;
            plan->sharing[first].tile->shared_end = keys.end;
        }
    }
}

/* Returns whether any of the family shares these keys. */
static bool add_shared_pieces(struct sluice_plan *plan, uint32_t first, uint32_t end,
                              struct key_range keys)
{
    uint32_t before = plan->shared.work_count;
    for (uint32_t next; first < end; first = next) {
        next = run_end(plan->sharing, first, end, keys.end);
        if (next - first > 1) add_shared_piece(plan, first, next, keys);
    }
    return plan->shared.work_count > before;
}

/* The fewest and the most keys that neighbours in a run have in common. */
static struct key_range shared_extremes(const struct sharer *sharers, uint32_t first, uint32_t end)
{
    struct key_range keys = {UINT32_MAX, 0};
    for (uint32_t i = first + 1; i < end; i++)
        keys = (struct key_range){MIN(keys.begin, sharers[i].shared_keys),
                                  MAX(keys.end, sharers[i].shared_keys)};
    return keys;
}

static uint32_t pieces_of(const struct planner *planner, uint32_t index, uint32_t first_piece_end)
{
    const struct sluice_plan *plan = planner->plan;
    return 1 + split_count(plan->grid, first_piece_end, plan->sharing[index].tile->keys.end);
}

/* The end of the longest run from `first` whose partials there is room for. */
static uint32_t fitting_end(const struct planner *planner, uint32_t first, uint32_t end,
                            uint32_t first_piece_end)
{
    uint64_t partials = planner->partials;
    for (; first < end; first++) {
        partials += pieces_of(planner, first, first_piece_end);
        if (partials > planner->plan->partial_capacity) break;
    }
    return first;
}

static void add_family(struct planner *planner, uint32_t first, uint32_t end, struct key_range keys)
{
    struct sluice_plan *plan = planner->plan;
    for (uint32_t i = first; i < end; i++) {
        struct plan_tile *tile = plan->sharing[i].tile;
        tile->first_partial = planner->partials;
        tile->piece_count = pieces_of(planner, i, keys.end);
        plan->members[i] =
            (struct plan_member){tile->first_row, tile->first_position, tile->first_partial};
        planner->partials += tile->piece_count;
    }
    plan->member_count = end;
    while (add_shared_pieces(plan, first, end, keys))
        keys = (struct key_range){keys.end, split_next(plan->grid, keys.end)};
}

/* A family is a run that shares `least_keys` or more. As a tile's first piece, its own may take
 * several splits, and each later split takes a partial. So a family that lacks the room for those
 * is broken into closer ones, and failing that, only some of it shares. */
static void plan_families(struct planner *planner, uint32_t first, uint32_t end,
                          uint32_t least_keys)
{
    const struct sluice_plan *plan = planner->plan;
    for (uint32_t next; first < end; first = next) {
        next = run_end(plan->sharing, first, end, least_keys);
        if (next - first < 2) continue;
        struct key_range shared = shared_extremes(plan->sharing, first, next);
        uint32_t budget = planner->budget / MIN(next - first, plan->policy.shared_rows);
        struct key_range keys = {0, split_run_end(plan->grid, 0, MIN(budget, shared.begin))};
        uint32_t fitting = fitting_end(planner, first, next, keys.end);
        if (fitting < next && shared.end / 2 >= shared.begin)
            plan_families(planner, first, next, 2 * shared.begin);
        else if (fitting - first > 1)
            add_family(planner, first, fitting, keys);
    }
}

uint32_t sharing_plan(struct sluice_plan *plan, const uint32_t *tables, uint32_t budget)
{
    struct planner planner = {plan, budget, 0};
    plan_families(&planner, 0, list_sharers(plan, tables), plan->grid.first_keys);
    return planner.partials;
}
