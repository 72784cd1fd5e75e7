/* Attention cases whose answers are known in closed form, so they check the reference too. */
#include <sys/mman.h>

#include "kernels/dtype.h"
#include "tests/kernels/attention_rig.h"

static const double tolerance = 1e-5;

/* With zero queries every visible key weighs the same. */
static float values_of_one(enum rig_array array, int64_t position)
{
    (void)position;
    return array == RIG_QUERIES ? 0 : 1;
}

static float values_of_position(enum rig_array array, int64_t position)
{
    return array == RIG_QUERIES ? 0 : (float)position;
}

static float all_ones(enum rig_array array, int64_t position)
{
    (void)array, (void)position;
    return 1;
}

static void set_sinks(struct attention_case *problem, float sink)
{
    problem->has_sinks = true;
    for (uint32_t head = 0; head < RIG_HEADS; head++)
        problem->sinks[head] = sink;
}

/* Every head and element of one row. */
static void assert_row(const struct attention_case *problem, uint32_t row, double value, double lse)
{
    struct answer answer = answer_on(test_device, problem);
    size_t heads = answer.extent.heads, head_size = answer.extent.head_size;
    for (size_t i = 0; i < heads * head_size; i++) {
        assert_close(answer.values[row * heads * head_size + i], value, tolerance);
        assert_close(answer.lse[row * heads + i / head_size], lse, tolerance);
    }
    answer_free(&answer);
}

static void a_sink_counts_once_at_any_split_count(void **state)
{
    (void)state;
    static const uint32_t split_counts[] = {0, 1, 2, 8}, windows[] = {3, 1000};
    const float sinks[] = {0, logf(3), 100, -100};
    for (uint32_t i = 0; i < COUNT_OF(split_counts) * COUNT_OF(windows) * COUNT_OF(sinks); i++) {
        uint32_t window = windows[i / 16];
        double sink = sinks[i / 4 % 4], total = window + exp(sink);
        struct attention_case problem = case_of(1, 2, 64);
        problem.element = values_of_one;
        problem.reach_left = window - 1;
        problem.split_count = split_counts[i % 4];
        set_sinks(&problem, (float)sink);
        case_add(&problem, 1, 1000);
        assert_row(&problem, 0, window / total, log(total));
    }
}

static void a_sink_is_neither_scaled_nor_softcapped(void **state)
{
    (void)state;
    struct attention_case problem = case_of(1, 1, 64);
    problem.element = all_ones;
    problem.scale = 1.0f / 16;
    problem.softcap = 2;
    set_sinks(&problem, 5);
    case_add(&problem, 1, 10);
    double keys = 10 * exp(2 * tanh(64.0 / 16 / 2)), total = keys + exp(5);
    assert_row(&problem, 0, keys / total, log(total));
}

static void a_window_is_as_wide_as_it_says(void **state)
{
    (void)state;
    static const uint32_t query_counts[] = {1, 3, 10, 40};
    for (uint32_t i = 0; i < COUNT_OF(query_counts); i++) {
        struct attention_case problem = case_of(1, 1, 64);
        problem.element = values_of_position;
        problem.reach_left = 3;
        case_add(&problem, query_counts[i], MAX(query_counts[i], 10));
        assert_row(&problem, MIN(query_counts[i], 10) - 1, 7.5, log(4));
    }
}

static void a_right_reach_sees_later_keys(void **state)
{
    (void)state;
    struct attention_case problem = case_of(1, 1, 64);
    problem.element = values_of_position;
    problem.reach_left = 1;
    problem.reach_right = 2;
    case_add(&problem, 10, 10);
    assert_row(&problem, 5, 5.5, log(4));
    assert_row(&problem, 9, 8.5, log(2));
    problem.reach_right = SLUICE_UNLIMITED;
    assert_row(&problem, 5, 6.5, log(6));
}

static void alibi_falls_with_distance_on_both_sides(void **state)
{
    (void)state;
    struct attention_case problem = case_of(1, 1, 64);
    problem.element = values_of_one;
    problem.has_alibi = true; /* the first head's slope is 1/2 */
    problem.reach_right = SLUICE_UNLIMITED;
    case_add(&problem, 1, 4);
    problem.sequences[0].first_position = 2;
    struct answer answer = answer_on(test_device, &problem);
    assert_close(answer.lse[0], log(exp(-1) + 2 * exp(-0.5) + 1), tolerance);
    answer_free(&answer);
}

static void empty_splits_change_nothing(void **state)
{
    (void)state;
    struct attention_case problem = case_of(2, 2, 64);
    problem.element = values_of_one;
    problem.split_count = 8;
    case_add(&problem, 1, 1);
    case_add(&problem, 1, 1024);
    assert_row(&problem, 0, 1, 0);
    problem.reach_left = 1024 - 2 * 128 - 1;
    assert_row(&problem, 1, 1, log(1024 - 2 * 128));
}

static void a_row_with_no_keys_gives_zeros_and_its_sink(void **state)
{
    (void)state;
    for (uint32_t split_count = 0; split_count <= 4; split_count += 4) {
        struct attention_case problem = case_of(1, 2, 64);
        problem.split_count = split_count;
        case_add(&problem, 1, 0);
        case_add(&problem, 40, 20); /* its first 20 queries come before any key */
        case_add(&problem, 1, 200);
        assert_row(&problem, 0, 0, -INFINITY);
        assert_row(&problem, 20, 0, -INFINITY);
        set_sinks(&problem, -100);
        assert_row(&problem, 0, 0, -100);
        assert_row(&problem, 20, 0, -100);
    }
}

static void merging_does_not_read_empty_parts(void **state)
{
    (void)state;
    struct attention_case problem = case_of(1, 1, 5);
    set_sinks(&problem, 100);
    case_add(&problem, 1, 1);
    struct rig rig;
    rig_open(&rig, test_device, &problem);
    const float no_keys = -INFINITY;
    struct sluice_part empty = {rig_new_output(&rig, SLUICE_BF16).rows,
                                rig_upload(&rig, &no_keys, sizeof no_keys)};
    struct sluice_part parts[] = {empty, empty};
    assert_call(test_device, sluice_merge(test_device, &rig.extent, parts, 2, &rig.output));
    struct answer answer = rig_read(&rig, &rig.output);
    assert_close(answer.values[4], 0, 0);
    assert_close(answer.lse[0], 100, 0);
    answer_free(&answer);
    rig_close(&rig);
}

/* Writes `value` to the first slot of a page. */
static void write_page(struct rig *rig, uint32_t page, float value)
{
    float row[2 * 128];
    for (uint32_t i = 0; i < COUNT_OF(row); i++)
        row[i] = value;
    uint32_t slot = page * SLUICE_PAGE_TOKENS;
    struct sluice_rows rows = {rig_upload(rig, row, sizeof row), SLUICE_FP32, 0, 128};
    struct sluice_kv_write write = {
        rig->problem.format, rig->input.pages, 1, rows, rows, rig_upload(rig, &slot, sizeof slot)};
    assert_call(test_device, sluice_write_kv(test_device, &write));
}

static void assert_page(struct rig *rig, uint32_t page, float value)
{
    uint32_t tables[] = {page, page, page, page};
    rig->input.tables = rig_upload(rig, tables, sizeof tables);
    assert_call(test_device, sluice_attend(rig->plan, &rig->input, &rig->output));
    struct answer answer = rig_read(rig, &rig->output);
    for (uint32_t i = 0; i < answer.extent.heads * answer.extent.head_size; i++)
        assert_close(answer.values[i], value, tolerance);
    answer_free(&answer);
}

static void offsets_past_32_bits_do_not_wrap(void **state)
{
    (void)state;
    static const uint32_t pages[] = {0, 131072, 262144};
    struct attention_case problem = case_of(2, 1, 128);
    problem.element = values_of_one;
    case_add(&problem, 1, 1);
    struct rig rig;
    rig_open(&rig, test_device, &problem);

    /* Where device memory is the host's, a mapping costs only the pages that are touched. */
    bool is_gpu = strcmp(test_device_name, "cuda") == 0;
    size_t stride = sluice_page_bytes(test_device, &problem.format), bytes = stride * 262145;
    void *pool = is_gpu ? sluice_device_alloc(test_device, bytes)
                        : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(pool && pool != MAP_FAILED);
    rig.input.pages = (struct sluice_pages){pool, stride};
    for (uint32_t i = 0; i < COUNT_OF(pages); i++)
        write_page(&rig, pages[i], (float)i + 1);
    for (uint32_t i = 0; i < COUNT_OF(pages); i++)
        assert_page(&rig, pages[i], (float)i + 1);
    rig_close(&rig);
    if (is_gpu)
        sluice_device_free(test_device, pool);
    else
        munmap(pool, bytes);
}

static void assert_refused(bool succeeded, const char *cause)
{
    assert_false(succeeded);
    if (!strstr(sluice_device_error(test_device), cause))
        fail_msg("'%s' does not name %s", sluice_device_error(test_device), cause);
}

static void bad_arguments_are_refused_by_name(void **state)
{
    (void)state;
    struct sluice_plan_options options = {{2, 513, SLUICE_BF16}, 4, 1, 1, 0};
    assert_refused(sluice_plan_create(test_device, &options), "head_size");
    options = (struct sluice_plan_options){{2, 64, SLUICE_BF16}, 3, 1, 1, 0};
    assert_refused(sluice_plan_create(test_device, &options), "query_heads");
    assert_refused(sluice_page_bytes(test_device, &(struct sluice_kv_format){1, 64, SLUICE_FP32}),
                   "SLUICE_BF16");

    struct attention_case problem = case_of(1, 1, 64);
    case_add(&problem, 1, 1);
    struct rig rig;
    rig_open(&rig, test_device, &problem);
    struct sluice_sequence two_rows = {.query_count = 2}, too_long = {.key_count = UINT32_MAX};
    assert_refused(
        sluice_plan_set(rig.plan, &(struct sluice_batch){&two_rows, .sequence_count = 1}),
        "max_rows");
    assert_refused(
        sluice_plan_set(rig.plan, &(struct sluice_batch){&too_long, .sequence_count = 1}),
        "SLUICE_MAX_KEYS");
    rig.state.extent.rows = 2;
    assert_refused(sluice_accumulate(rig.plan, &rig.input, 0, 1, &rig.state), "extent");
    rig.input.pages.page_stride = 64;
    assert_refused(sluice_attend(rig.plan, &rig.input, &rig.output), "page_stride");
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sink_counts_once_at_any_split_count),
        cmocka_unit_test(a_sink_is_neither_scaled_nor_softcapped),
        cmocka_unit_test(a_window_is_as_wide_as_it_says),
        cmocka_unit_test(a_right_reach_sees_later_keys),
        cmocka_unit_test(alibi_falls_with_distance_on_both_sides),
        cmocka_unit_test(empty_splits_change_nothing),
        cmocka_unit_test(a_row_with_no_keys_gives_zeros_and_its_sink),
        cmocka_unit_test(merging_does_not_read_empty_parts),
        cmocka_unit_test(offsets_past_32_bits_do_not_wrap),
        cmocka_unit_test(bad_arguments_are_refused_by_name),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
