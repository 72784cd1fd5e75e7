/* Which pages of the KV pool hold which sequence: the block tables of each slot. Integers only; the
 * pages themselves are the backend's. Nothing is allocated after kv_cache_init(). */
#pragma once

#include "kernels/step.h"
#include "kvcache/footprint.h"
#include "kvcache/id_pool.h"

/* All its tables end at `length`. The full table starts at 0, and the others at `window_start`. */
struct kv_slot {
    uint32_t window_start, length;
};

struct kv_cache {
    struct kv_layout layout;
    struct id_pool slot_ids, pages;
    struct kv_slot *slots;
    uint32_t table_capacity;
    uint32_t *tables; /* [slot, table_capacity, table] */
};

/* A slot holds up to `max_context` positions. On false memory ran out, and nothing is held. */
MUST_USE bool kv_cache_init(struct kv_cache *cache, struct kv_layout layout, uint32_t slot_count,
                            uint32_t page_count, uint32_t max_context);
void kv_cache_release(struct kv_cache *cache);

uint32_t kv_free_slots(const struct kv_cache *cache);
uint32_t kv_free_pages(const struct kv_cache *cache);
uint32_t kv_held_pages(const struct kv_cache *cache, uint32_t slot);
/* The positions that the slot's tables would reach with up to `page_count` more pages. */
uint32_t kv_reach(const struct kv_cache *cache, uint32_t slot, uint32_t page_count);

/* Returns a slot with empty tables. One must be free. */
uint32_t kv_open(struct kv_cache *cache);
/* Makes the tables reach `end` positions, and adds the changes to `step`. The pages must be free.
 */
void kv_extend(struct kv_cache *cache, uint32_t slot, uint32_t end, struct step *step);
/* Frees the window pages that no row from `position` on reads. Call it between the planning of
 * steps, since a step writes all its rows before it reads any. */
void kv_slide(struct kv_cache *cache, uint32_t slot, uint32_t position);
/* Frees the slot and its pages. */
void kv_close(struct kv_cache *cache, uint32_t slot);

/* Whether each page is either free or in one table, once. Slow: it is for tests. */
bool kv_audit(const struct kv_cache *cache);
