/* The planner's pieces: they cover each key once, at the grid's boundaries, and share the load. */
#include "kernels/plan.h"

#include "tests/support/testing.h"

enum { MOST_SEQUENCES = 16 };

static const struct plan_policy policy = {.grid = {128, 2048, 8},
                                          .decode_rows = 2,
                                          .prefill_rows = 64,
                                          .shares = 20,
                                          .shared_rows = MOST_SEQUENCES};

static bool is_boundary(uint32_t position)
{
    return split_next(policy.grid, position - 1) == position;
}

static void splits_double_as_the_position_does(void **state)
{
    (void)state;
    static const uint32_t cases[][2] = {{0, 128},     {127, 128},   {128, 256},    {1023, 1024},
                                        {1024, 1280}, {2048, 2560}, {8192, 10240}, {65536, 67584}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(split_next(policy.grid, cases[i][0]), cases[i][1]);
    assert_int_equal(split_next((struct split_grid){96, 96, 1}, 200), 288);
}

static void assert_pieces_cover(const struct plan_list *list, uint32_t index, uint32_t budget)
{
    const struct plan_tile *tile = &list->tiles[index];
    uint32_t key = tile->keys.begin, count = 0;
    for (const struct plan_work *work = list->work; work < list->work + list->work_count; work++) {
        if (work->tile != index) continue;
        assert_int_equal(work->keys.begin, key);
        assert_int_equal(work->partial, tile->first_partial + count * tile->row_count);
        bool is_one_split = work->keys.end <= split_next(policy.grid, key);
        assert_true(is_one_split || (count == 0 && work->keys.end - key <= budget));
        assert_true(count == 0 || is_boundary(key));
        key = work->keys.end;
        count++;
    }
    assert_int_equal(key, tile->keys.end);
    assert_int_equal(count, tile->piece_count);
}

static void pieces_cover_each_tile_in_order_within_their_share(void **state)
{
    (void)state;
    struct sluice_device device = {0};
    struct sluice_plan plan;
    struct sluice_plan_options options = {
        {1, 8, SLUICE_BF16}, 1, MOST_SEQUENCES, 2 * MOST_SEQUENCES, 1 << 20};
    assert_true(plan_init(&plan, &device, &options, &policy));
    struct dice dice = {1, 0};
    for (uint32_t trial = 0; trial < 500; trial++) {
        struct sluice_sequence sequences[MOST_SEQUENCES];
        uint32_t count = dice_between(&dice, 1, MOST_SEQUENCES), all_keys = 0;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t rows = dice_between(&dice, 1, 2);
            uint32_t keys = dice_between(&dice, rows, 2u << dice_between(&dice, 1, 15));
            sequences[i] = (struct sluice_sequence){rows, (int32_t)(keys - rows), keys, 0};
        }
        uint32_t reach = trial % 2 ? SLUICE_UNLIMITED : dice_between(&dice, 0, 5000);
        plan_fill(&plan, &(struct sluice_batch){sequences, count, reach, 0, 0, NULL});
        for (uint32_t i = 0; i < count; i++)
            all_keys += plan.decode.tiles[i].keys.end - plan.decode.tiles[i].keys.begin;
        for (uint32_t i = 0; i < count; i++)
            assert_pieces_cover(&plan.decode, i,
                                MAX(all_keys / policy.shares, policy.grid.first_keys));
    }
    plan_release(&plan);
}

/* Four sequences share 1,024 keys, and two of those the next 512 too. */
static void keys_that_rows_share_are_planned_once(void **state)
{
    (void)state;
    enum { COUNT = 5, KEYS = 2000, PAGES = DIVIDE_UP(KEYS, SLUICE_PAGE_TOKENS) };
    static const uint32_t shared_pages[COUNT] = {48, 32, 0, 48, 32};
    uint32_t tables[COUNT][PAGES];
    struct sluice_sequence sequences[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        sequences[i] = (struct sluice_sequence){1, KEYS - 1, KEYS, i * PAGES};
        for (uint32_t page = 0; page < PAGES; page++)
            tables[i][page] = page < shared_pages[i] ? page : (i + 1) * PAGES + page;
    }
    struct sluice_device device = {0};
    struct sluice_plan plan;
    struct sluice_plan_options options = {{1, 8, SLUICE_BF16}, 1, COUNT, COUNT, 1 << 20};
    assert_true(plan_init(&plan, &device, &options, &policy));
    plan_fill(&plan, &(struct sluice_batch){sequences, COUNT, SLUICE_UNLIMITED, 0, 0, tables[0]});
    uint32_t keys_read = 0;
    for (uint32_t i = 0; i < plan.shared.work_count; i++)
        keys_read += plan.shared.work[i].keys.end - plan.shared.work[i].keys.begin;
    for (uint32_t i = 0; i < plan.decode.work_count; i++)
        keys_read += plan.decode.work[i].keys.end - plan.decode.work[i].keys.begin;
    assert_int_equal(keys_read, COUNT * KEYS - 3 * 1024 - 512);
    plan_release(&plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_double_as_the_position_does),
        cmocka_unit_test(keys_that_rows_share_are_planned_once),
        cmocka_unit_test(pieces_cover_each_tile_in_order_within_their_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
