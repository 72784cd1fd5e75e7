#include "kvcache/prefix_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"

bool prefix_index_init(struct prefix_index *index, uint32_t capacity, uint64_t secret)
{
    uint32_t node_count = capacity + 1;
    *index = (struct prefix_index){
        .nodes = calloc(node_count, sizeof(struct prefix_node)),
        .buckets = calloc(node_count, sizeof(uint32_t)),
    };
    for (size_t i = 0; i < COUNT_OF(index->hash_keys); i++)
        index->hash_keys[i] = random_bits(secret, i);
    return index->nodes && index->buckets && id_pool_init(&index->ids, node_count) &&
           id_pool_take(&index->ids) == PREFIX_ROOT;
}

void prefix_index_release(struct prefix_index *index)
{
    id_pool_release(&index->ids);
    free(index->nodes);
    free(index->buckets);
}

bool prefix_index_is_full(const struct prefix_index *index)
{
    return id_pool_free_count(&index->ids) == 0;
}

/* A multilinear hash: with random keys, no two inputs share a bucket more often than by chance.
 * Seeded general-purpose hashes make no such promise. */
static uint32_t bucket_of(const struct prefix_index *index, uint32_t parent, const uint32_t *tokens)
{
    const uint64_t *keys = index->hash_keys;
    uint64_t sum = keys[0] + keys[1] * parent;
    for (uint32_t i = 0; i < SLUICE_PAGE_TOKENS; i++)
        sum += keys[i + 2] * tokens[i];
    /* Mixed, or inputs in arithmetic progression would crowd together under some keys. */
    return (uint32_t)((random_mix(sum >> 32) >> 32) * index->ids.capacity >> 32);
}

uint32_t prefix_find(const struct prefix_index *index, uint32_t parent, const uint32_t *tokens)
{
    if (index->nodes[parent].child_count == 0) return PREFIX_ROOT; /* spares a reply cache misses */
    uint32_t id = index->buckets[bucket_of(index, parent, tokens)];
    for (; id != PREFIX_ROOT; id = index->nodes[id].next_in_bucket) {
        const struct prefix_node *node = &index->nodes[id];
        if (node->parent == parent && memcmp(node->tokens, tokens, sizeof node->tokens) == 0) break;
    }
    return id;
}

uint32_t prefix_add(struct prefix_index *index, uint32_t parent, const uint32_t *tokens)
{
    uint32_t id = id_pool_take(&index->ids), bucket = bucket_of(index, parent, tokens);
    struct prefix_node *node = &index->nodes[id];
    *node = (struct prefix_node){.parent = parent,
                                 .references = 1,
                                 .bucket = bucket,
                                 .next_in_bucket = index->buckets[bucket]};
    memcpy(node->tokens, tokens, sizeof node->tokens);
    index->buckets[bucket] = id;
    index->nodes[parent].child_count++;
    prefix_retain(index, parent);
    return id;
}

void prefix_retain(struct prefix_index *index, uint32_t node)
{
    if (node != PREFIX_ROOT) index->nodes[node].references++;
}

void prefix_drop(struct prefix_index *index, uint32_t node)
{
    for (; node != PREFIX_ROOT && --index->nodes[node].references == 0;
         node = index->nodes[node].parent) {
        prefix_hide(index, node);
        index->nodes[index->nodes[node].parent].child_count--;
        id_pool_return(&index->ids, node);
    }
}

void prefix_hide(struct prefix_index *index, uint32_t node)
{
    uint32_t *link = &index->buckets[index->nodes[node].bucket];
    while (*link != PREFIX_ROOT && *link != node)
        link = &index->nodes[*link].next_in_bucket;
    if (*link != PREFIX_ROOT) *link = index->nodes[node].next_in_bucket;
}
