#include "kvcache/kv_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

/* A salt is spelled as nodes above the first block of tokens. Each has its length, and a piece. */
enum { SALT_PIECE_BYTES = (SLUICE_PAGE_TOKENS - 1) * sizeof(uint32_t) };

struct salt_block {
    uint32_t words[SLUICE_PAGE_TOKENS];
};

static uint32_t salt_block_count(size_t salt_bytes)
{
    return (uint32_t)(salt_bytes / SALT_PIECE_BYTES + 1);
}

static struct salt_block salt_block(struct text salt, size_t index)
{
    struct salt_block block = {{(uint32_t)salt.length}};
    size_t start = index * SALT_PIECE_BYTES;
    if (start < salt.length)
        memcpy(block.words + 1, salt.data + start, MIN(salt.length - start, SALT_PIECE_BYTES));
    return block;
}

/* Enough for all that slots can hold at once, so that evicting always makes room for a node. */
static uint32_t count_nodes(const struct kv_options *options)
{
    if (!options->caches_prefixes) return 0;
    uint64_t pageless = salt_block_count(options->max_salt_bytes);
    if (options->layout.full_table_count == 0) pageless += kv_pages_for(options->max_context);
    return (uint32_t)MIN(options->page_count + pageless * options->slot_count, UINT32_MAX - 1);
}

bool kv_cache_init(struct kv_cache *cache, const struct kv_options *options)
{
    uint32_t slot_blocks = kv_pages_for(options->max_context);
    size_t block_count = (size_t)options->slot_count * slot_blocks;
    *cache = (struct kv_cache){
        .caches_prefixes = options->caches_prefixes,
        .slots = calloc(options->slot_count, sizeof(struct kv_slot)),
        .slot_blocks = slot_blocks,
        .tables = calloc(block_count * options->layout.table_count, sizeof(uint32_t)),
        .nodes = calloc(block_count, sizeof(uint32_t)),
    };
    if (cache->slots && cache->tables && cache->nodes &&
        id_pool_init(&cache->slot_ids, options->slot_count) &&
        page_store_init(&cache->store, options->layout, options->page_count, count_nodes(options),
                        options->secret))
        return true;
    kv_cache_release(cache);
    return false;
}

void kv_cache_release(struct kv_cache *cache)
{
    page_store_release(&cache->store);
    id_pool_release(&cache->slot_ids);
    free(cache->slots);
    free(cache->tables);
    free(cache->nodes);
    *cache = (struct kv_cache){0};
}

/* Finding prefixes */

static uint32_t find_salt(const struct prefix_index *index, struct text salt)
{
    uint32_t node = PREFIX_ROOT;
    for (uint32_t i = 0; i < salt_block_count(salt.length); i++) {
        node = prefix_find(index, node, salt_block(salt, i).words);
        if (node == PREFIX_ROOT) break;
    }
    return node;
}

struct kv_match kv_find(const struct kv_cache *cache, struct kv_prefix prefix)
{
    const struct page_store *store = &cache->store;
    struct kv_match match = {0};
    uint32_t node = find_salt(&store->index, prefix.salt);
    uint32_t windows_from = 0, busy_pages = 0; /* there is no gap in the windows after it */
    bool has_full_pages = true;
    for (uint32_t block = 0; node != PREFIX_ROOT && block < prefix.length / SLUICE_PAGE_TOKENS;
         block++) {
        node = prefix_find(&store->index, node, prefix.tokens + (size_t)block * SLUICE_PAGE_TOKENS);
        if (node == PREFIX_ROOT) break;
        uint32_t end = match.known_blocks = block + 1;
        const struct bundle *full = store_bundle(store, node, LAYER_FULL);
        has_full_pages &= full->is_present || store->layout.full_table_count == 0;
        busy_pages += full->holders > 0;
        if (kv_window_tables(&store->layout) > 0 &&
            !store_bundle(store, node, LAYER_WINDOW)->is_present)
            windows_from = end;
        if (has_full_pages && windows_from <= kv_window_start(&store->layout, end))
            match = (struct kv_match){end, node, end, busy_pages};
    }
    return match;
}

void kv_forget(struct kv_cache *cache, struct kv_prefix prefix)
{
    struct prefix_index *index = &cache->store.index;
    uint32_t salt = find_salt(index, prefix.salt);
    if (salt != PREFIX_ROOT && prefix.length >= SLUICE_PAGE_TOKENS)
        prefix_hide(index, prefix_find(index, salt, prefix.tokens));
}

/* Slots */

/* One page for each table. */
static uint32_t *pages_at(const struct kv_cache *cache, uint32_t slot, uint32_t block)
{
    return cache->tables +
           ((size_t)slot * cache->slot_blocks + block) * cache->store.layout.table_count;
}

static uint32_t *node_at(const struct kv_cache *cache, uint32_t slot, uint32_t block)
{
    return &cache->nodes[(size_t)slot * cache->slot_blocks + block];
}

static bool holds(const struct kv_cache *cache, uint32_t slot, uint32_t block, enum layer_kind kind)
{
    return kv_tables_of(&cache->store.layout, kind).count > 0 &&
           (kind == LAYER_FULL || block >= cache->slots[slot].window_start);
}

static void map_page(struct kv_cache *cache, struct page_update update, struct step *step)
{
    pages_at(cache, update.slot, update.index)[update.table] = update.page;
    step->page_updates[step->page_update_count++] = update;
}

uint32_t kv_held_pages(const struct kv_cache *cache, uint32_t slot)
{
    const struct kv_layout *layout = &cache->store.layout;
    const struct kv_slot *held = &cache->slots[slot];
    return held->length * layout->table_count - held->window_start * kv_window_tables(layout);
}

uint32_t kv_reach(const struct kv_cache *cache, uint32_t slot, uint32_t page_count)
{
    uint32_t length = cache->slots[slot].length + page_count / cache->store.layout.table_count;
    return MIN(length, cache->slot_blocks) * SLUICE_PAGE_TOKENS;
}

static void attach(struct kv_cache *cache, uint32_t slot, uint32_t block, uint32_t node,
                   struct step *step)
{
    *node_at(cache, slot, block) = node;
    for (enum layer_kind kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        if (!holds(cache, slot, block, kind)) continue;
        store_hold(&cache->store, node, kind);
        const uint32_t *pages = store_node_pages(&cache->store, node);
        struct table_range tables = kv_tables_of(&cache->store.layout, kind);
        for (uint32_t table = tables.first; table < tables.first + tables.count; table++)
            map_page(cache, (struct page_update){slot, table, block, pages[table]}, step);
    }
}

uint32_t kv_open(struct kv_cache *cache, struct kv_prefix prompt, struct kv_match match,
                 struct step *step)
{
    struct page_store *store = &cache->store;
    uint32_t slot = id_pool_take(&cache->slot_ids);
    struct kv_slot *held = &cache->slots[slot];
    *held = (struct kv_slot){
        .window_start = kv_window_start(&store->layout, match.blocks),
        .length = match.blocks,
        .published = match.blocks,
        .last_node = match.node,
        .resume_points = {[RESUME_HIT] = match.blocks,
                          [RESUME_FORK] = match.known_blocks,
                          [RESUME_PROMPT_END] = prompt.length / SLUICE_PAGE_TOKENS},
    };
    prefix_retain(&store->index, match.node);
    for (uint32_t block = match.blocks, node = match.node; block-- > 0;
         node = store->index.nodes[node].parent)
        attach(cache, slot, block, node, step);
    if (cache->caches_prefixes && match.blocks == 0)
        for (uint32_t i = 0; i < salt_block_count(prompt.salt.length); i++)
            held->last_node =
                store_descend(store, held->last_node, salt_block(prompt.salt, i).words);
    return slot;
}

void kv_extend(struct kv_cache *cache, uint32_t slot, uint32_t end, struct step *step)
{
    CHECK(kv_pages_for(end) <= cache->slot_blocks);
    struct page_store *store = &cache->store;
    for (struct kv_slot *held = &cache->slots[slot]; held->length < kv_pages_for(end);
         held->length++)
        for (uint32_t table = 0; table < store->layout.table_count; table++)
            map_page(cache, (struct page_update){slot, table, held->length, store_take_page(store)},
                     step);
}

void kv_publish(struct kv_cache *cache, uint32_t slot, const uint32_t *tokens, uint32_t length)
{
    struct kv_slot *held = &cache->slots[slot];
    while (cache->caches_prefixes && held->published < length / SLUICE_PAGE_TOKENS) {
        uint32_t block = held->published++;
        held->last_node = *node_at(cache, slot, block) = store_descend(
            &cache->store, held->last_node, tokens + (size_t)block * SLUICE_PAGE_TOKENS);
        for (enum layer_kind kind = 0; kind < LAYER_KIND_COUNT; kind++)
            if (holds(cache, slot, block, kind))
                store_offer(&cache->store, held->last_node, kind, pages_at(cache, slot, block));
    }
}

/* Fallbacks */

uint32_t kv_fallback_pages(const struct kv_cache *cache, uint32_t slot)
{
    uint32_t count = 0;
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++)
        count += cache->slots[slot].fallbacks[level] > 0;
    return count * kv_pages_per_fallback(&cache->store.layout);
}

static bool has_window_at(const struct kv_cache *cache, uint32_t slot, uint32_t point)
{
    for (uint32_t block = kv_window_start(&cache->store.layout, point); block < point; block++)
        if (!store_bundle(&cache->store, *node_at(cache, slot, block), LAYER_WINDOW)->is_present)
            return false;
    return true;
}

/* `point` is 0, or has its window. */
static void set_fallback(struct kv_cache *cache, uint32_t slot, uint32_t level, uint32_t point)
{
    struct page_store *store = &cache->store;
    uint32_t old = cache->slots[slot].fallbacks[level];
    for (uint32_t block = kv_window_start(&store->layout, point); block < point; block++)
        store_hold(store, *node_at(cache, slot, block), LAYER_WINDOW);
    for (uint32_t block = kv_window_start(&store->layout, old); block < old; block++)
        store_let_go(store, *node_at(cache, slot, block), LAYER_WINDOW);
    cache->slots[slot].fallbacks[level] = point;
}

static void renew_fallbacks(struct kv_cache *cache, uint32_t slot)
{
    struct kv_slot *held = &cache->slots[slot];
    if (held->fallbacks_chosen_at == held->published) return;
    held->fallbacks_chosen_at = held->published;
    if (!kv_has_fallbacks(&cache->store.layout, held->published)) return;
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++) {
        uint32_t point = kv_fallback_point(&cache->store.layout, held->published, level);
        if (point > held->fallbacks[level] && has_window_at(cache, slot, point))
            set_fallback(cache, slot, level, point);
    }
}

void kv_drop_fallbacks(struct kv_cache *cache, uint32_t slot)
{
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++)
        set_fallback(cache, slot, level, 0);
}

/* If `point` is a fallback, its window goes to the cache and counts as just used. */
static void leave_fallback(struct kv_cache *cache, uint32_t slot, uint32_t point)
{
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++) {
        if (cache->slots[slot].fallbacks[level] != point) continue;
        for (uint32_t block = kv_window_start(&cache->store.layout, point); block < point; block++)
            store_keep_window(&cache->store, *node_at(cache, slot, block));
        set_fallback(cache, slot, level, 0);
    }
}

/* Letting go */

/* A later prompt may differ in its last few tokens, so a point also serves the block before it. */
static bool serves_a_resume_point(const struct kv_cache *cache, uint32_t slot, uint32_t block)
{
    for (size_t i = 0; i < RESUME_POINT_COUNT; i++) {
        uint32_t point = cache->slots[slot].resume_points[i];
        if (block < point && block >= kv_window_start(&cache->store.layout, point - 1)) return true;
    }
    return false;
}

/* Private pages are offered again: the bundle that was in their way may be gone by now. */
static void let_go(struct kv_cache *cache, uint32_t slot, uint32_t block, enum layer_kind kind)
{
    struct page_store *store = &cache->store;
    uint32_t node = *node_at(cache, slot, block);
    const uint32_t *pages = pages_at(cache, slot, block);
    bool is_published = block < cache->slots[slot].published;
    if (holds(cache, slot, block, kind)) {
        if (is_published && store_offer(store, node, kind, pages))
            store_let_go(store, node, kind);
        else
            store_free_pages(store, kind, pages);
    }
    if (kind == LAYER_WINDOW && is_published && serves_a_resume_point(cache, slot, block))
        store_keep_window(store, node);
}

void kv_slide(struct kv_cache *cache, uint32_t slot, uint32_t position)
{
    uint32_t start = kv_window_start(&cache->store.layout, position / SLUICE_PAGE_TOKENS);
    for (struct kv_slot *held = &cache->slots[slot]; held->window_start < start;
         held->window_start++)
        let_go(cache, slot, held->window_start, LAYER_WINDOW);
    renew_fallbacks(cache, slot);
}

/* Last block first, so that a prefix is evicted from its end, and a window with its prefix. */
void kv_close(struct kv_cache *cache, uint32_t slot)
{
    struct kv_slot *held = &cache->slots[slot];
    held->resume_points[RESUME_END] = held->published;
    bool has_fallbacks = kv_fallback_pages(cache, slot) > 0;
    for (uint32_t block = held->length; block-- > 0;) {
        if (has_fallbacks) leave_fallback(cache, slot, block + 1);
        let_go(cache, slot, block, LAYER_WINDOW);
        let_go(cache, slot, block, LAYER_FULL);
    }
    prefix_drop(&cache->store.index, held->last_node);
    *held = (struct kv_slot){0};
    id_pool_return(&cache->slot_ids, slot);
}
