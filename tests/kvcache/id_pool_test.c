#include "kvcache/id_pool.h"

#include "tests/support/testing.h"

static void returned_ids_serve_before_unused_ones(void **state)
{
    (void)state;
    struct id_pool pool;
    assert_true(id_pool_init(&pool, 10));
    for (uint32_t id = 0; id < 3; id++)
        assert_int_equal(id_pool_take(&pool), id);
    id_pool_return(&pool, 2);
    id_pool_return(&pool, 0);
    assert_int_equal(id_pool_free_count(&pool), 9);
    assert_int_equal(id_pool_take(&pool), 0);
    assert_int_equal(id_pool_take(&pool), 2);
    assert_int_equal(id_pool_take(&pool), 3);
    id_pool_release(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(returned_ids_serve_before_unused_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
