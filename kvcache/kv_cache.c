#include "kvcache/kv_cache.h"

#include "base/check.h"

bool kv_cache_init(struct kv_cache *cache, struct kv_layout layout, uint32_t slot_count,
                   uint32_t page_count, uint32_t max_context)
{
    uint32_t table_capacity = kv_pages_for(max_context);
    *cache = (struct kv_cache){
        .layout = layout,
        .slots = calloc(slot_count, sizeof(struct kv_slot)),
        .table_capacity = table_capacity,
        .tables =
            calloc((size_t)slot_count * table_capacity * layout.table_count, sizeof(uint32_t)),
    };
    if (cache->tables && cache->slots && id_pool_init(&cache->slot_ids, slot_count) &&
        id_pool_init(&cache->pages, page_count))
        return true;
    kv_cache_release(cache);
    return false;
}

void kv_cache_release(struct kv_cache *cache)
{
    id_pool_release(&cache->slot_ids);
    id_pool_release(&cache->pages);
    free(cache->tables);
    free(cache->slots);
    *cache = (struct kv_cache){0};
}

/* One page for each table. */
static uint32_t *entries_at(const struct kv_cache *cache, uint32_t slot, uint32_t index)
{
    return cache->tables +
           ((size_t)slot * cache->table_capacity + index) * cache->layout.table_count;
}

static uint32_t tables_held_at(const struct kv_cache *cache, uint32_t slot, uint32_t index)
{
    return index < cache->slots[slot].window_start ? cache->layout.full_table_count
                                                   : cache->layout.table_count;
}

uint32_t kv_free_slots(const struct kv_cache *cache)
{
    return id_pool_free_count(&cache->slot_ids);
}

uint32_t kv_free_pages(const struct kv_cache *cache)
{
    return id_pool_free_count(&cache->pages);
}

uint32_t kv_held_pages(const struct kv_cache *cache, uint32_t slot)
{
    const struct kv_slot *held = &cache->slots[slot];
    return held->length * cache->layout.table_count -
           held->window_start * kv_window_tables(&cache->layout);
}

uint32_t kv_reach(const struct kv_cache *cache, uint32_t slot, uint32_t page_count)
{
    uint32_t length = cache->slots[slot].length + page_count / cache->layout.table_count;
    return MIN(length, cache->table_capacity) * SLUICE_PAGE_TOKENS;
}

uint32_t kv_open(struct kv_cache *cache)
{
    return id_pool_take(&cache->slot_ids);
}

void kv_extend(struct kv_cache *cache, uint32_t slot, uint32_t end, struct step *step)
{
    CHECK(kv_pages_for(end) <= cache->table_capacity);
    for (struct kv_slot *held = &cache->slots[slot]; held->length < kv_pages_for(end);
         held->length++)
        for (uint32_t table = 0; table < cache->layout.table_count; table++) {
            uint32_t page = id_pool_take(&cache->pages);
            entries_at(cache, slot, held->length)[table] = page;
            step->page_updates[step->page_update_count++] =
                (struct page_update){slot, table, held->length, page};
        }
}

void kv_slide(struct kv_cache *cache, uint32_t slot, uint32_t position)
{
    const struct kv_layout *layout = &cache->layout;
    struct kv_slot *held = &cache->slots[slot];
    for (; held->window_start < kv_window_start(layout, position); held->window_start++)
        for (uint32_t table = layout->full_table_count; table < layout->table_count; table++)
            id_pool_return(&cache->pages, entries_at(cache, slot, held->window_start)[table]);
}

/* Last page first, so that the next sequence gets them in the same order. */
void kv_close(struct kv_cache *cache, uint32_t slot)
{
    for (uint32_t index = cache->slots[slot].length; index-- > 0;)
        for (uint32_t table = tables_held_at(cache, slot, index); table-- > 0;)
            id_pool_return(&cache->pages, entries_at(cache, slot, index)[table]);
    cache->slots[slot] = (struct kv_slot){0};
    id_pool_return(&cache->slot_ids, slot);
}

struct census {
    bool *seen;
    uint32_t used_count, seen_count;
};

static bool count_once(struct census *census, const uint32_t *pages, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (pages[i] >= census->used_count || census->seen[pages[i]]) return false;
        census->seen[pages[i]] = true;
    }
    census->seen_count += count;
    return true;
}

bool kv_audit(const struct kv_cache *cache)
{
    struct census census = {.seen = calloc(cache->pages.capacity, sizeof(bool)),
                            .used_count = cache->pages.first_unused};
    bool ok =
        census.seen && count_once(&census, cache->pages.returned, cache->pages.returned_count);
    for (uint32_t slot = 0; slot < cache->slot_ids.capacity; slot++)
        for (uint32_t index = 0; ok && index < cache->slots[slot].length; index++)
            ok = count_once(&census, entries_at(cache, slot, index),
                            tables_held_at(cache, slot, index));
    for (uint32_t i = 0; ok && i < cache->slot_ids.returned_count; i++)
        ok = cache->slots[cache->slot_ids.returned[i]].length == 0;
    free(census.seen);
    return ok && census.seen_count == census.used_count;
}
