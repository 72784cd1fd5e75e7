/* Sorted by their block tables, rows that share a run of first pages are neighbours, at every depth
 * of the tree of prefixes. So each split is read once for each run of neighbours that share it. */
#include "kernels/plan_sharing.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

struct sharer {
    struct plan_tile *tile;
    const uint32_t *pages;
    uint32_t page_count;  /* that it could share: the one with its last key stays its own */
    uint32_t shared_keys; /* with the sharer before it */
};

bool sharing_init(struct sluice_plan *plan)
{
    plan->sharing = calloc(plan->options.max_sequences, sizeof *plan->sharing);
    return plan->sharing != NULL;
}

static int by_pages(const void *a, const void *b)
{
    const struct sharer *left = a, *right = b;
    size_t count = MIN(left->page_count, right->page_count);
    int order = memcmp(left->pages, right->pages, count * sizeof *left->pages);
    if (order == 0) order = (int)left->page_count - (int)right->page_count;
    return order ? order : (int)(left->tile - right->tile);
}

static uint32_t list_sharers(struct sluice_plan *plan, const uint32_t *tables)
{
    struct sharer *sharers = plan->sharing;
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->decode.tile_count; i++) {
        struct plan_tile *tile = &plan->decode.tiles[i];
        if (tile->row_count == 1 && tile->keys.end > plan->grid.first_keys)
            sharers[count++] = (struct sharer){tile, tables + tile->table_offset,
                                               (tile->keys.end - 1) / SLUICE_PAGE_TOKENS, 0};
    }
    qsort(sharers, count, sizeof *sharers, by_pages);
    for (uint32_t i = 1; i < count; i++) {
        uint32_t same = 0, most = MIN(sharers[i - 1].page_count, sharers[i].page_count);
        while (same < most && sharers[i - 1].pages[same] == sharers[i].pages[same])
            same++;
        sharers[i].shared_keys = same * SLUICE_PAGE_TOKENS;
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

/* As a tile's first piece, a family's may take several splits: those that all of it shares. */
static uint32_t first_piece_end(const struct sluice_plan *plan, uint32_t first, uint32_t end,
                                uint32_t budget)
{
    uint32_t most = budget / MIN(end - first, plan->policy.shared_rows);
    for (uint32_t i = first + 1; i < end; i++)
        most = MIN(most, plan->sharing[i].shared_keys);
    return split_run_end(plan->grid, 0, most);
}

/* A family is a run that shares its first split. Returns the next free partial row. */
static uint32_t plan_family(struct sluice_plan *plan, uint32_t first, uint32_t end, uint32_t budget,
                            uint32_t partial)
{
    struct key_range keys = {0, first_piece_end(plan, first, end, budget)};
    uint64_t needed = 0;
    for (uint32_t i = first; i < end; i++)
        needed += 1 + split_count(plan->grid, keys.end, plan->sharing[i].tile->keys.end);
    if (needed > plan->partial_capacity - partial) return partial;

    for (uint32_t i = first; i < end; i++) {
        struct plan_tile *tile = plan->sharing[i].tile;
        tile->first_partial = partial;
        tile->piece_count = 1 + split_count(plan->grid, keys.end, tile->keys.end);
        plan->members[i] = (struct plan_member){tile->first_row, tile->first_position, partial};
        partial += tile->piece_count;
    }
    plan->member_count = end;
    while (add_shared_pieces(plan, first, end, keys))
        keys = (struct key_range){keys.end, split_next(plan->grid, keys.end)};
    return partial;
}

uint32_t sharing_plan(struct sluice_plan *plan, const uint32_t *tables, uint32_t budget)
{
    uint32_t count = list_sharers(plan, tables), partial = 0;
    for (uint32_t first = 0, end; first < count; first = end) {
        end = run_end(plan->sharing, first, count, plan->grid.first_keys);
        if (end - first > 1) partial = plan_family(plan, first, end, budget, partial);
    }
    return partial;
}
