#include "tests/scheduler/audit.h"

#include <stdlib.h>

#include "tests/support/testing.h"

/* Unlike cmocka's assertions it makes no call when it holds, and it runs very often. */
#define REQUIRE(condition) ((condition) ? (void)0 : assert_true(condition))

struct census {
    const struct kv_cache *cache;
    uint32_t *page_owners; /* [page] */
    uint32_t *references;  /* [node] */
    uint32_t *holders;     /* [node, kind] */
    uint32_t idle_pages;
};

static void count_pages(struct census *census, enum layer_kind kind, const uint32_t *pages)
{
    struct table_range tables = kv_tables_of(&census->cache->store.layout, kind);
    for (uint32_t i = 0; i < tables.count; i++)
        census->page_owners[pages[tables.first + i]]++;
}

static void count_entry(struct census *census, uint32_t slot, uint32_t block, enum layer_kind kind)
{
    const struct kv_cache *cache = census->cache;
    const struct page_store *store = &cache->store;
    struct table_range tables = kv_tables_of(&store->layout, kind);
    size_t at = (size_t)slot * cache->slot_blocks + block;
    const uint32_t *pages = cache->tables + at * store->layout.table_count;
    uint32_t node = block < cache->slots[slot].published ? cache->nodes[at] : PREFIX_ROOT;
    if (tables.count == 0) return;
    if (store_bundle(store, node, kind)->is_present &&
        store_node_pages(store, node)[tables.first] == pages[tables.first])
        census->holders[node * LAYER_KIND_COUNT + kind]++;
    else
        count_pages(census, kind, pages);
}

static void count_fallback(struct census *census, uint32_t slot, uint32_t point)
{
    const struct kv_cache *cache = census->cache;
    const uint32_t *nodes = cache->nodes + (size_t)slot * cache->slot_blocks;
    REQUIRE(point <= cache->slots[slot].published);
    for (uint32_t block = kv_window_start(&cache->store.layout, point); block < point; block++)
        census->holders[nodes[block] * LAYER_KIND_COUNT + LAYER_WINDOW]++;
}

/* A sequence holds the pages that its next rows can read, its fallbacks, and no others. */
static void count_slot(struct census *census, const struct sequence *sequence)
{
    const struct kv_slot *held = &census->cache->slots[sequence->slot];
    REQUIRE(held->length == kv_pages_for(sequence->computed));
    REQUIRE(held->window_start ==
            kv_window_start(&census->cache->store.layout, sequence->computed / SLUICE_PAGE_TOKENS));
    census->references[held->last_node]++;
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++)
        if (held->fallbacks[level]) count_fallback(census, sequence->slot, held->fallbacks[level]);
    for (uint32_t block = 0; block < held->length; block++) {
        count_entry(census, sequence->slot, block, LAYER_FULL);
        if (block >= held->window_start) count_entry(census, sequence->slot, block, LAYER_WINDOW);
    }
}

static void count_node(struct census *census, uint32_t node)
{
    const struct page_store *store = &census->cache->store;
    if (store->index.nodes[node].references > 0)
        census->references[store->index.nodes[node].parent]++;
    for (enum layer_kind kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        const struct bundle *bundle = store_bundle(store, node, kind);
        REQUIRE(bundle->holders == census->holders[node * LAYER_KIND_COUNT + kind]);
        if (!bundle->is_present) continue;
        census->references[node]++;
        count_pages(census, kind, store_node_pages(store, node));
        if (bundle->holders == 0) census->idle_pages += kv_tables_of(&store->layout, kind).count;
    }
}

static void check_nodes(struct census *census)
{
    const struct prefix_index *index = &census->cache->store.index;
    uint32_t unused = 0;
    for (uint32_t node = PREFIX_ROOT + 1; node < index->ids.first_unused; node++)
        count_node(census, node);
    for (uint32_t node = PREFIX_ROOT + 1; node < index->ids.first_unused; node++) {
        REQUIRE(index->nodes[node].references == census->references[node]);
        unused += census->references[node] == 0;
    }
    REQUIRE(unused == index->ids.returned_count);
}

static void check_pages(struct census *census)
{
    const struct id_pool *pages = &census->cache->store.pages;
    for (uint32_t i = 0; i < pages->returned_count; i++)
        census->page_owners[pages->returned[i]]++;
    for (uint32_t page = 0; page < pages->capacity; page++)
        REQUIRE(census->page_owners[page] == (page < pages->first_unused));
    REQUIRE(kv_available_pages(census->cache) == id_pool_free_count(pages) + census->idle_pages);
}

void audit(const struct scheduler *scheduler)
{
    const struct kv_cache *cache = &scheduler->cache;
    size_t page_count = scheduler->limits.page_count,
           node_count = cache->store.index.ids.first_unused;
    uint32_t *counts = calloc(page_count + node_count * (1 + LAYER_KIND_COUNT), sizeof *counts);
    struct census census = {cache, counts, counts + page_count, counts + page_count + node_count,
                            0};
    uint32_t slots = 0;
    for (int state = SEQUENCE_RUNNING; state <= SEQUENCE_PAUSED_IN_SLOT; state++)
        for (const struct sequence *each = scheduler->queues.first[state]; each;
             each = each->next, slots++)
            count_slot(&census, each);
    REQUIRE(slots + kv_free_slots(cache) == scheduler->limits.max_sequences);
    check_nodes(&census);
    check_pages(&census);
    free(counts);
}
