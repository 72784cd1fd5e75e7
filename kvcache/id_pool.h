/* Hands out the numbers below a capacity: the one returned last, or else the lowest that was never
 * used. So the memory that they stand for is touched no further than the peak load needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

struct id_pool {
    uint32_t capacity;
    uint32_t first_unused;
    uint32_t *returned; /* a stack */
    uint32_t returned_count;
};

/* False if memory ran out. Call id_pool_release() even then. */
MUST_USE bool id_pool_init(struct id_pool *pool, uint32_t capacity);
void id_pool_release(struct id_pool *pool);

uint32_t id_pool_free_count(const struct id_pool *pool);
/* The pool must not be empty. */
uint32_t id_pool_take(struct id_pool *pool);
void id_pool_return(struct id_pool *pool, uint32_t id);
