/* Which pages of the KV pool hold which sequence, and which prefixes they still hold afterwards;
 * see docs/cache.md. Integers only: the pages themselves are the backend's. Nothing is allocated
 * after kv_cache_init().
 *
 * A block is SLUICE_PAGE_TOKENS positions, and has an entry in each of a slot's tables. */
#pragma once

#include "base/text.h"
#include "kernels/step.h"
#include "kvcache/fallbacks.h"
#include "kvcache/page_store.h"

struct kv_options {
    struct kv_layout layout;
    uint32_t slot_count, page_count;
    uint32_t max_context; /* positions in a slot */
    uint32_t max_salt_bytes;
    bool caches_prefixes;
    uint64_t secret; /* see prefix_index_init() */
};

/* What a sequence is known by. Those whose salts differ share nothing. */
struct kv_prefix {
    struct text salt;
    const uint32_t *tokens;
    uint32_t length;
};

/* Valid until the cache changes. */
struct kv_match {
    uint32_t blocks;       /* that a sequence can skip */
    uint32_t node;         /* of the last of them */
    uint32_t known_blocks; /* that the index has, with or without their pages */
    uint32_t busy_pages;   /* those skipped in the full table that slots hold already */
};

/* Where a later prompt is likely to resume. */
enum resume_point { RESUME_HIT, RESUME_FORK, RESUME_PROMPT_END, RESUME_END, RESUME_POINT_COUNT };

/* All in blocks. Its full table starts at 0, and the others at `window_start`. */
struct kv_slot {
    uint32_t window_start, length;
    uint32_t published; /* these have nodes */
    uint32_t last_node; /* of them, or of the salt; the slot owns a reference */
    uint32_t resume_points[RESUME_POINT_COUNT];
    uint32_t fallbacks[FALLBACK_LEVELS]; /* 0 for none */
    uint32_t fallbacks_chosen_at;        /* what `published` was then */
};

struct kv_cache {
    struct page_store store;
    bool caches_prefixes;
    struct id_pool slot_ids;
    struct kv_slot *slots;
    uint32_t slot_blocks;
    uint32_t *tables; /* [slot, slot_blocks, table] */
    uint32_t *nodes;  /* [slot, slot_blocks] */
};

/* On false memory ran out, and nothing is held. */
MUST_USE bool kv_cache_init(struct kv_cache *cache, const struct kv_options *options);
void kv_cache_release(struct kv_cache *cache);

static inline uint32_t kv_free_slots(const struct kv_cache *cache)
{
    return id_pool_free_count(&cache->slot_ids);
}

/* Those that no slot holds: free, or cached and evictable. */
static inline uint32_t kv_available_pages(const struct kv_cache *cache)
{
    return store_available_pages(&cache->store);
}

/* Those in its tables, which it holds alone or with other slots. */
uint32_t kv_held_pages(const struct kv_cache *cache, uint32_t slot);
/* Those of its fallbacks. Some may be in its tables too. */
uint32_t kv_fallback_pages(const struct kv_cache *cache, uint32_t slot);
/* The positions that the slot's tables would reach with up to `page_count` more pages. */
uint32_t kv_reach(const struct kv_cache *cache, uint32_t slot, uint32_t page_count);

/* The longest start of `prefix` after which every layer has the keys that it reads. */
struct kv_match kv_find(const struct kv_cache *cache, struct kv_prefix prefix);
/* Nothing is found any more of the prefixes that start with the same block as this one. */
void kv_forget(struct kv_cache *cache, struct kv_prefix prefix);

/* These two add their changes to the tables to `step`. */

/* Returns a slot that holds the pages of `match`. One must be free. */
uint32_t kv_open(struct kv_cache *cache, struct kv_prefix prompt, struct kv_match match,
                 struct step *step);
/* Makes the tables reach `end` positions. The pages must be available. */
void kv_extend(struct kv_cache *cache, uint32_t slot, uint32_t end, struct step *step);

/* Lets others find the whole blocks of the slot's first `length` tokens. A step that computes them
 * must have been planned, or be the one in planning. */
void kv_publish(struct kv_cache *cache, uint32_t slot, const uint32_t *tokens, uint32_t length);
/* Lets go of the window pages that no row in the block of `position` reads, and renews the
 * fallbacks, which may take available pages. Call it between the planning of steps, since a step
 * writes all its rows before it reads any. */
void kv_slide(struct kv_cache *cache, uint32_t slot, uint32_t position);
/* Leaves the slot with no more than its footprint, until it publishes another block. */
void kv_drop_fallbacks(struct kv_cache *cache, uint32_t slot);
/* Frees the slot and lets go of its pages. */
void kv_close(struct kv_cache *cache, uint32_t slot);
