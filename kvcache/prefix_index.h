/* A tree of token prefixes, a block of SLUICE_PAGE_TOKENS to a node. A node is found by its parent
 * and its tokens, both compared in full, so it stands for exactly one prefix. */
#pragma once

#include "kvcache/id_pool.h"
#include "sluice/attention.h"

/* The empty prefix. It is nobody's child, so it also means "no such child". */
enum { PREFIX_ROOT = 0 };

struct prefix_node {
    uint32_t parent;
    uint32_t references; /* one for each child, and those that callers own */
    uint32_t child_count;
    uint32_t bucket, next_in_bucket;
    uint32_t tokens[SLUICE_PAGE_TOKENS];
};

struct prefix_index {
    struct id_pool ids;
    struct prefix_node *nodes;
    uint32_t *buckets; /* as many as nodes */
    uint64_t hash_keys[SLUICE_PAGE_TOKENS + 2];
};

/* Room for `capacity` nodes beside the root. Whoever does not know `secret` cannot choose tokens
 * that collide. False if memory ran out; call prefix_index_release() even then. */
MUST_USE bool prefix_index_init(struct prefix_index *index, uint32_t capacity, uint64_t secret);
void prefix_index_release(struct prefix_index *index);

bool prefix_index_is_full(const struct prefix_index *index);

uint32_t prefix_find(const struct prefix_index *index, uint32_t parent, const uint32_t *tokens);
/* Adds a child that prefix_find() does not find. The caller owns a reference to it. */
uint32_t prefix_add(struct prefix_index *index, uint32_t parent, const uint32_t *tokens);

void prefix_retain(struct prefix_index *index, uint32_t node);
/* A node goes with its last reference, and so may its ancestors. */
void prefix_drop(struct prefix_index *index, uint32_t node);
/* The node is never found again, though it lives as long as its references. */
void prefix_hide(struct prefix_index *index, uint32_t node);
