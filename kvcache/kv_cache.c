#include "kvcache/kv_cache.h"

#include "base/check.h"

bool kv_cache_init(struct kv_cache *cache, uint32_t slot_count, uint32_t page_count,
                   uint32_t max_context)
{
    uint32_t table_capacity = kv_pages_for(max_context);
    *cache = (struct kv_cache){
        .table_capacity = table_capacity,
        .tables = calloc((size_t)slot_count * table_capacity, sizeof(uint32_t)),
        .table_lengths = calloc(slot_count, sizeof(uint32_t)),
    };
    if (cache->tables && cache->table_lengths && id_pool_init(&cache->slots, slot_count) &&
        id_pool_init(&cache->pages, page_count))
        return true;
    kv_cache_release(cache);
    return false;
}

void kv_cache_release(struct kv_cache *cache)
{
    id_pool_release(&cache->slots);
    id_pool_release(&cache->pages);
    free(cache->tables);
    free(cache->table_lengths);
    *cache = (struct kv_cache){0};
}

static uint32_t *table_of(const struct kv_cache *cache, uint32_t slot)
{
    return cache->tables + (size_t)slot * cache->table_capacity;
}

uint32_t kv_free_slots(const struct kv_cache *cache)
{
    return id_pool_free_count(&cache->slots);
}

uint32_t kv_free_pages(const struct kv_cache *cache)
{
    return id_pool_free_count(&cache->pages);
}

uint32_t kv_table_length(const struct kv_cache *cache, uint32_t slot)
{
    return cache->table_lengths[slot];
}

uint32_t kv_open(struct kv_cache *cache)
{
    return id_pool_take(&cache->slots);
}

uint32_t kv_extend(struct kv_cache *cache, uint32_t slot)
{
    CHECK(cache->table_lengths[slot] < cache->table_capacity);
    uint32_t page = id_pool_take(&cache->pages);
    table_of(cache, slot)[cache->table_lengths[slot]++] = page;
    return page;
}

/* Last page first, so that the next sequence gets them in the same order. */
void kv_close(struct kv_cache *cache, uint32_t slot)
{
    while (cache->table_lengths[slot] > 0)
        id_pool_return(&cache->pages, table_of(cache, slot)[--cache->table_lengths[slot]]);
    id_pool_return(&cache->slots, slot);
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
    for (uint32_t slot = 0; ok && slot < cache->slots.capacity; slot++)
        ok = count_once(&census, table_of(cache, slot), cache->table_lengths[slot]);
    for (uint32_t i = 0; ok && i < cache->slots.returned_count; i++)
        ok = cache->table_lengths[cache->slots.returned[i]] == 0;
    free(census.seen);
    return ok && census.seen_count == census.used_count;
}
