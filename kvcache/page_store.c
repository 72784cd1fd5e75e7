#include "kvcache/page_store.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/check.h"

/* Passed windows are evicted first, but only beyond one part in this many of the pool. Those that
 * stay let a prompt fork from a recent one at a point that nobody could foresee. */
enum { PASSED_SHARE = 8 };

bool page_store_init(struct page_store *store, struct kv_layout layout, uint32_t page_count,
                     uint32_t node_count, uint64_t secret)
{
    size_t with_root = (size_t)node_count + 1;
    *store = (struct page_store){
        .layout = layout,
        .bundles = calloc(with_root * LAYER_KIND_COUNT, sizeof(struct bundle)),
        .node_pages = calloc(with_root * layout.table_count, sizeof(uint32_t)),
    };
    return store->bundles && store->node_pages && id_pool_init(&store->pages, page_count) &&
           prefix_index_init(&store->index, node_count, secret);
}

void page_store_release(struct page_store *store)
{
    prefix_index_release(&store->index);
    id_pool_release(&store->pages);
    free(store->bundles);
    free(store->node_pages);
}

static struct idle_list *list_for(struct page_store *store, const struct bundle *bundle)
{
    return bundle->is_passed ? &store->passed : &store->kept;
}

static void start_idling(struct page_store *store, struct bundle *bundle, enum layer_kind kind)
{
    struct idle_list *list = list_for(store, bundle);
    DL_APPEND(list->oldest, bundle);
    list->page_count += kv_tables_of(&store->layout, kind).count;
}

static void stop_idling(struct page_store *store, struct bundle *bundle, enum layer_kind kind)
{
    struct idle_list *list = list_for(store, bundle);
    CHECK(list->oldest);
    DL_DELETE(list->oldest, bundle);
    list->page_count -= kv_tables_of(&store->layout, kind).count;
}

void store_free_pages(struct page_store *store, enum layer_kind kind, const uint32_t *pages)
{
    struct table_range tables = kv_tables_of(&store->layout, kind);
    for (uint32_t i = tables.count; i-- > 0;)
        id_pool_return(&store->pages, pages[tables.first + i]);
}

static void evict_one(struct page_store *store)
{
    bool has_many_passed = store->passed.page_count > store->pages.capacity / PASSED_SHARE;
    struct bundle *bundle =
        has_many_passed || !store->kept.oldest ? store->passed.oldest : store->kept.oldest;
    CHECK(bundle);
    uint32_t node = (uint32_t)((bundle - store->bundles) / LAYER_KIND_COUNT);
    enum layer_kind kind = (enum layer_kind)((bundle - store->bundles) % LAYER_KIND_COUNT);
    stop_idling(store, bundle, kind);
    store_free_pages(store, kind, store_node_pages(store, node));
    bundle->is_present = false;
    prefix_drop(&store->index, node);
}

uint32_t store_take_page(struct page_store *store)
{
    if (id_pool_free_count(&store->pages) == 0) evict_one(store);
    return id_pool_take(&store->pages);
}

uint32_t store_descend(struct page_store *store, uint32_t parent, const uint32_t *tokens)
{
    uint32_t child = prefix_find(&store->index, parent, tokens);
    if (child != PREFIX_ROOT) {
        prefix_retain(&store->index, child);
    } else {
        while (prefix_index_is_full(&store->index))
            evict_one(store);
        child = prefix_add(&store->index, parent, tokens);
    }
    prefix_drop(&store->index, parent);
    return child;
}

bool store_offer(struct page_store *store, uint32_t node, enum layer_kind kind,
                 const uint32_t *pages)
{
    struct bundle *bundle = store_bundle(store, node, kind);
    struct table_range tables = kv_tables_of(&store->layout, kind);
    uint32_t *own = store_node_pages(store, node);
    if (bundle->holders > 0) return own[tables.first] == pages[tables.first];
    if (bundle->is_present) { /* one copy is enough */
        stop_idling(store, bundle, kind);
        store_free_pages(store, kind, own);
    } else {
        prefix_retain(&store->index, node);
        *bundle = (struct bundle){.is_present = true, .is_passed = kind == LAYER_WINDOW};
    }
    bundle->holders = 1;
    for (uint32_t table = tables.first; table < tables.first + tables.count; table++)
        own[table] = pages[table];
    return true;
}

void store_hold(struct page_store *store, uint32_t node, enum layer_kind kind)
{
    struct bundle *bundle = store_bundle(store, node, kind);
    CHECK(bundle->is_present);
    if (bundle->holders++ == 0) stop_idling(store, bundle, kind);
}

void store_let_go(struct page_store *store, uint32_t node, enum layer_kind kind)
{
    struct bundle *bundle = store_bundle(store, node, kind);
    if (--bundle->holders == 0) start_idling(store, bundle, kind);
}

void store_keep_window(struct page_store *store, uint32_t node)
{
    struct bundle *bundle = store_bundle(store, node, LAYER_WINDOW);
    if (!bundle->is_present) return;
    store_hold(store, node, LAYER_WINDOW);
    bundle->is_passed = false;
    store_let_go(store, node, LAYER_WINDOW);
}
