#include "kvcache/id_pool.h"

#include "base/check.h"

bool id_pool_init(struct id_pool *pool, uint32_t capacity)
{
    *pool = (struct id_pool){.capacity = capacity, .returned = calloc(capacity, sizeof(uint32_t))};
    return pool->returned != NULL;
}

void id_pool_release(struct id_pool *pool)
{
    free(pool->returned);
}

uint32_t id_pool_free_count(const struct id_pool *pool)
{
    return pool->capacity - pool->first_unused + pool->returned_count;
}

uint32_t id_pool_take(struct id_pool *pool)
{
    CHECK(id_pool_free_count(pool) > 0);
    return pool->returned_count > 0 ? pool->returned[--pool->returned_count] : pool->first_unused++;
}

void id_pool_return(struct id_pool *pool, uint32_t id)
{
    CHECK(id < pool->first_unused && pool->returned_count < pool->first_unused);
    pool->returned[pool->returned_count++] = id;
}
