/* A hash table of fixed capacity from two integers to one. Merging looks up every pair of
 * neighbouring symbols, so the entries lie flat and a look-up is inline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/random.h"

#define PAIR_ABSENT UINT32_MAX

struct pair_entry {
    uint32_t first, second;
    uint32_t value_plus_one; /* 0 in a free slot */
};

struct pair_map {
    struct pair_entry *entries;
    size_t slot_mask;
    uint64_t seed; /* random, so that a file cannot be written to collide */
};

/* Makes room for `capacity` pairs. Fails when memory runs out. */
MUST_USE bool pair_map_init(struct pair_map *map, size_t capacity);
void pair_map_free(struct pair_map *map);

/* The slot that holds the pair, or else the free one where it belongs. */
static inline struct pair_entry *pair_map_slot(const struct pair_map *map, uint32_t first,
                                               uint32_t second)
{
    for (size_t slot = random_mix(((uint64_t)first << 32 | second) ^ map->seed);; slot++) {
        struct pair_entry *entry = &map->entries[slot & map->slot_mask];
        if (!entry->value_plus_one || (entry->first == first && entry->second == second))
            return entry;
    }
}

/* The pair's value, or PAIR_ABSENT. */
static inline uint32_t pair_map_get(const struct pair_map *map, uint32_t first, uint32_t second)
{
    return pair_map_slot(map, first, second)->value_plus_one - 1;
}

static inline void pair_map_set(struct pair_map *map, uint32_t first, uint32_t second,
                                uint32_t value)
{
    *pair_map_slot(map, first, second) = (struct pair_entry){first, second, value + 1};
}
