/* The pool's pages, and which of them the prefix index can find. A page is free, private to a slot,
 * or part of a bundle. A bundle that no slot holds is idle, and is evicted when pages run out. */
#pragma once

#include "kvcache/footprint.h"
#include "kvcache/prefix_index.h"

/* A node's pages in the tables of one kind of layer: of no use unless all are there. */
struct bundle {
    struct bundle *prev, *next; /* while it is idle */
    uint32_t holders;
    bool is_present; /* and then it owns a reference to its node */
    bool is_passed;  /* a window at which no prompt is expected to resume */
};

struct idle_list {
    struct bundle *oldest;
    uint32_t page_count;
};

struct page_store {
    struct kv_layout layout;
    struct id_pool pages;
    struct prefix_index index;
    struct bundle *bundles; /* [node, enum layer_kind] */
    uint32_t *node_pages;   /* [node, table] */
    struct idle_list kept, passed;
};

/* False if memory ran out. Call page_store_release() even then. */
MUST_USE bool page_store_init(struct page_store *store, struct kv_layout layout,
                              uint32_t page_count, uint32_t node_count, uint64_t secret);
void page_store_release(struct page_store *store);

static inline struct bundle *store_bundle(const struct page_store *store, uint32_t node,
                                          enum layer_kind kind)
{
    return &store->bundles[(size_t)node * LAYER_KIND_COUNT + kind];
}

/* Here and below, a list of pages has one for each table, and only those of `kind` count. */
static inline uint32_t *store_node_pages(const struct page_store *store, uint32_t node)
{
    return store->node_pages + (size_t)node * store->layout.table_count;
}

/* Those that are free or idle. */
static inline uint32_t store_available_pages(const struct page_store *store)
{
    return id_pool_free_count(&store->pages) + store->kept.page_count + store->passed.page_count;
}

/* Returns a private page. One must be available. */
uint32_t store_take_page(struct page_store *store);
void store_free_pages(struct page_store *store, enum layer_kind kind, const uint32_t *pages);

/* Finds or adds a child, and moves the caller's reference from `parent` to it. */
uint32_t store_descend(struct page_store *store, uint32_t parent, const uint32_t *tokens);

/* Offers pages that the caller holds as the node's bundle. Returns whether they are that now, or
 * were already. They stay private if other slots hold a bundle with the same contents. */
bool store_offer(struct page_store *store, uint32_t node, enum layer_kind kind,
                 const uint32_t *pages);
void store_hold(struct page_store *store, uint32_t node, enum layer_kind kind);
void store_let_go(struct page_store *store, uint32_t node, enum layer_kind kind);
/* If the node has a window bundle, it is kept like a full one, and counts as just used. */
void store_keep_window(struct page_store *store, uint32_t node);
