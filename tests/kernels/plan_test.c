/* The planner's pieces: they cover each key once, at the grid's boundaries, and share the load. */
#include "kernels/plan.h"

#include "kernels/step_attention.h"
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

enum { SHARERS = 5, SHARER_KEYS = 2000, SHARER_PAGES = DIVIDE_UP(SHARER_KEYS, SLUICE_PAGE_TOKENS) };

/* The keys that a decode step does not read, when each slot starts on so many of the same pages. */
static uint32_t keys_saved(const uint32_t shared_pages[SHARERS], enum layer_kind kind,
                           uint32_t partial_rows)
{
    uint32_t tables[LAYER_KIND_COUNT][SHARERS][SHARER_PAGES] = {0};
    struct step_sequence rows[SHARERS];
    for (uint32_t i = 0; i < SHARERS; i++) {
        rows[i] = (struct step_sequence){.slot = i, .position = SHARER_KEYS - 1, .token_count = 1};
        for (uint32_t page = 0; page < SHARER_PAGES; page++)
            tables[kind][i][page] = page < shared_pages[i] ? page : (i + 1) * SHARER_PAGES + page;
    }
    struct backend_shape shape = {
        .layer_count = 2, .window = SHARER_KEYS, .layer_kinds = {LAYER_WINDOW, LAYER_FULL}};
    struct step step = {.sequences = rows, .sequence_count = SHARERS};
    struct sluice_sequence sequences[SHARERS];
    struct sluice_batch batch =
        step_attention(&step, &shape, kind, tables[0][0], SHARERS, SHARER_PAGES, sequences);

    struct sluice_device device = {0};
    struct sluice_plan plan;
    struct sluice_plan_options options = {{1, 8, SLUICE_BF16}, 1, SHARERS, SHARERS, 0};
    options.scratch_bytes = partial_rows * plan_partial_floats(&options) * sizeof(float);
    struct plan_policy one_worker = policy;
    one_worker.shares = 1;
    assert_true(plan_init(&plan, &device, &options, &one_worker));
    plan_fill(&plan, &batch);
    uint32_t saved = SHARERS * SHARER_KEYS;
    for (uint32_t i = 0; i < plan.shared.work_count; i++)
        saved -= plan.shared.work[i].keys.end - plan.shared.work[i].keys.begin;
    for (uint32_t i = 0; i < plan.decode.work_count; i++)
        saved -= plan.decode.work[i].keys.end - plan.decode.work[i].keys.begin;
    plan_release(&plan);
    return saved;
}

static void keys_that_rows_share_are_planned_once(void **state)
{
    (void)state;
    /* Four sequences share 1,024 keys, and two of those the next 512 too. */
    static const uint32_t tree[SHARERS] = {48, 32, 0, 48, 32};
    assert_int_equal(keys_saved(tree, LAYER_FULL, 1000), 3 * 1024 + 512);
    assert_int_equal(keys_saved(tree, LAYER_WINDOW, 1000), 3 * 1024 + 512);
}

/* After 1,024 keys, a row takes five partials; after 128, twelve. */
static void a_lack_of_scratch_loses_only_some_sharing(void **state)
{
    (void)state;
    static const uint32_t one_leaves_early[SHARERS] = {32, 32, 4, 32, 32};
    assert_int_equal(keys_saved(one_leaves_early, LAYER_FULL, 60), 3 * 1024 + 128);
    assert_int_equal(keys_saved(one_leaves_early, LAYER_FULL, 20), 3 * 1024);
    assert_int_equal(keys_saved(one_leaves_early, LAYER_FULL, 19), 2 * 1024);
    assert_int_equal(keys_saved(one_leaves_early, LAYER_FULL, 9), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_double_as_the_position_does),
        cmocka_unit_test(keys_that_rows_share_are_planned_once),
        cmocka_unit_test(a_lack_of_scratch_loses_only_some_sharing),
        cmocka_unit_test(pieces_cover_each_tile_in_order_within_their_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
