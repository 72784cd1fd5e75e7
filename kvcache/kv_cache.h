/* Which pages of the KV pool hold which sequence: a block table for each slot. Integers only; the
 * pages themselves are the backend's. Nothing is allocated after kv_cache_init(). */
#pragma once

#include "kvcache/id_pool.h"
#include "sluice/attention.h"

struct kv_cache {
    struct id_pool slots, pages;
    uint32_t table_capacity;
    uint32_t *tables;        /* [slot, table_capacity] */
    uint32_t *table_lengths; /* [slot] */
};

static inline uint32_t kv_pages_for(uint32_t token_count)
{
    return DIVIDE_UP(token_count, SLUICE_PAGE_TOKENS);
}

/* A slot holds up to `max_context` positions. On false memory ran out, and nothing is held. */
MUST_USE bool kv_cache_init(struct kv_cache *cache, uint32_t slot_count, uint32_t page_count,
                            uint32_t max_context);
void kv_cache_release(struct kv_cache *cache);

uint32_t kv_free_slots(const struct kv_cache *cache);
uint32_t kv_free_pages(const struct kv_cache *cache);
uint32_t kv_table_length(const struct kv_cache *cache, uint32_t slot);

/* Returns a slot with an empty table. One must be free. */
uint32_t kv_open(struct kv_cache *cache);
/* Adds a page to the end of the slot's table, and returns it. One must be free. */
uint32_t kv_extend(struct kv_cache *cache, uint32_t slot);
/* Frees the slot and its pages. */
void kv_close(struct kv_cache *cache, uint32_t slot);

/* Whether each page is either free or in one table, once. Slow: it is for tests. */
bool kv_audit(const struct kv_cache *cache);
