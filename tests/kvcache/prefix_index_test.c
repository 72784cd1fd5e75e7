#include "kvcache/prefix_index.h"

#include <string.h>

#include "tests/support/testing.h"

enum { CAPACITY = 4096, LAST = SLUICE_PAGE_TOKENS - 1 };

static uint32_t longest_bucket(const struct prefix_index *index)
{
    uint32_t longest = 0;
    for (uint32_t bucket = 0; bucket < index->ids.capacity; bucket++) {
        uint32_t length = 0;
        for (uint32_t id = index->buckets[bucket]; id != PREFIX_ROOT;
             id = index->nodes[id].next_in_bucket)
            length++;
        longest = MAX(longest, length);
    }
    return longest;
}

static void nodes_are_told_apart_even_if_all_hashes_collide(void **state)
{
    (void)state;
    static const uint32_t zeros[SLUICE_PAGE_TOKENS], other[SLUICE_PAGE_TOKENS] = {[LAST] = 1};
    struct prefix_index index;
    assert_true(prefix_index_init(&index, CAPACITY, 0));
    memset(index.hash_keys, 0, sizeof index.hash_keys);
    uint32_t first = prefix_add(&index, PREFIX_ROOT, zeros);
    assert_int_equal(prefix_find(&index, PREFIX_ROOT, other), PREFIX_ROOT);
    assert_int_equal(prefix_find(&index, first, zeros), PREFIX_ROOT);
    uint32_t sibling = prefix_add(&index, PREFIX_ROOT, other),
             child = prefix_add(&index, first, zeros);
    assert_int_equal(longest_bucket(&index), 3);

    prefix_hide(&index, sibling);
    assert_int_equal(prefix_find(&index, PREFIX_ROOT, other), PREFIX_ROOT);
    prefix_drop(&index, sibling);
    prefix_drop(&index, first);
    assert_int_equal(prefix_find(&index, PREFIX_ROOT, zeros), first);
    assert_int_equal(prefix_find(&index, first, zeros), child);
    prefix_drop(&index, child);
    assert_int_equal(id_pool_free_count(&index.ids), CAPACITY);
    assert_int_equal(longest_bucket(&index), 0);
    prefix_index_release(&index);
}

static void blocks_that_collide_under_one_secret_do_not_under_another(void **state)
{
    (void)state;
    enum { COLLISIONS = 200 };
    struct prefix_index known, unknown;
    assert_true(prefix_index_init(&known, CAPACITY, 1));
    assert_true(prefix_index_init(&unknown, CAPACITY, 2));
    uint32_t tokens[SLUICE_PAGE_TOKENS] = {0};
    for (uint32_t found = 0; found < COLLISIONS; tokens[LAST]++) {
        uint32_t node = prefix_add(&known, PREFIX_ROOT, tokens);
        if (known.nodes[node].bucket != 0) {
            prefix_drop(&known, node);
            continue;
        }
        prefix_add(&unknown, PREFIX_ROOT, tokens);
        found++;
    }
    assert_int_equal(longest_bucket(&known), COLLISIONS);
    assert_in_range(longest_bucket(&unknown), 1, 4);
    prefix_index_release(&known);
    prefix_index_release(&unknown);
}

static void one_token_repeated_fills_the_buckets_evenly(void **state)
{
    (void)state;
    static const uint32_t zeros[SLUICE_PAGE_TOKENS];
    for (uint64_t secret = 0; secret < 50; secret++) {
        struct prefix_index index;
        assert_true(prefix_index_init(&index, CAPACITY, secret));
        for (uint32_t node = PREFIX_ROOT; !prefix_index_is_full(&index);)
            node = prefix_add(&index, node, zeros);
        assert_in_range(longest_bucket(&index), 1, 12);
        prefix_index_release(&index);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_are_told_apart_even_if_all_hashes_collide),
        cmocka_unit_test(blocks_that_collide_under_one_secret_do_not_under_another),
        cmocka_unit_test(one_token_repeated_fills_the_buckets_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
