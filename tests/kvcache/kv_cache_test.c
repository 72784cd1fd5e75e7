#include "kvcache/kv_cache.h"

#include "tests/support/testing.h"

enum { SLOT_COUNT = 3, PAGE_COUNT = 10 };

static int setup(void **state)
{
    static struct kv_cache cache;
    *state = &cache;
    return kv_cache_init(&cache, (struct kv_layout){1, 1, 1, 0}, SLOT_COUNT, PAGE_COUNT,
                         PAGE_COUNT * SLUICE_PAGE_TOKENS)
               ? 0
               : -1;
}

static int teardown(void **state)
{
    kv_cache_release(*state);
    return 0;
}

static uint32_t add_page(struct kv_cache *cache, uint32_t slot)
{
    struct page_update update;
    kv_extend(cache, slot, kv_reach(cache, slot, 1), &(struct step){.page_updates = &update});
    return update.page;
}

static void freed_pages_serve_before_untouched_ones(void **state)
{
    struct kv_cache *cache = *state;
    uint32_t first = kv_open(cache), second = kv_open(cache);
    assert_int_equal(add_page(cache, first), 0);
    assert_int_equal(add_page(cache, second), 1);
    assert_int_equal(add_page(cache, first), 2);
    kv_close(cache, first);
    assert_int_equal(kv_free_pages(cache), PAGE_COUNT - 1);

    assert_int_equal(kv_open(cache), first);
    assert_int_equal(kv_held_pages(cache, first), 0);
    assert_int_equal(add_page(cache, first), 0);
    assert_int_equal(add_page(cache, first), 2);
    assert_int_equal(add_page(cache, first), 3);
    assert_true(kv_audit(cache));
}

static void one_slot_can_take_the_whole_pool_and_give_it_back(void **state)
{
    struct kv_cache *cache = *state;
    uint32_t slot = kv_open(cache);
    while (kv_free_pages(cache) > 0)
        add_page(cache, slot);
    assert_int_equal(kv_held_pages(cache, slot), PAGE_COUNT);
    kv_close(cache, slot);
    assert_int_equal(kv_free_pages(cache), PAGE_COUNT);
    assert_int_equal(kv_free_slots(cache), SLOT_COUNT);
    assert_true(kv_audit(cache));
}

static void the_audit_finds_lost_and_doubled_pages(void **state)
{
    struct kv_cache *cache = *state;
    uint32_t held = add_page(cache, kv_open(cache));
    id_pool_take(&cache->pages);
    assert_false(kv_audit(cache));
    id_pool_return(&cache->pages, held); /* the count is right again, but not the pages */
    assert_false(kv_audit(cache));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(freed_pages_serve_before_untouched_ones, setup, teardown),
        cmocka_unit_test_setup_teardown(one_slot_can_take_the_whole_pool_and_give_it_back, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(the_audit_finds_lost_and_doubled_pages, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
