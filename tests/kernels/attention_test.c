/* Seeded properties of attention: against the reference, and against the device's own bits. */
#include <float.h>
#include <stdio.h>

#include "kernels/dtype.h"
#include "kernels/plan.h"
#include "kernels/reference/reference.h"
#include "tests/kernels/attention_rig.h"

#define PICK(dice, choices) ((choices)[dice_between(dice, 0, COUNT_OF(choices) - 1)])

/* The most that rounding to the type changes a value, relative to it. */
static double rounding(enum sluice_dtype dtype)
{
    return dtype == SLUICE_BF16 ? 0x1p-8 : dtype == SLUICE_FP16 ? 0x1p-11 : 0x1p-24;
}

static void describe(const struct attention_case *problem)
{
    print_error("%u x %u heads of %u, dtype %d, reach %d and %d, %u splits, softcap %g, alibi %d, "
                "sinks %d\n",
                problem->format.kv_heads, problem->group, problem->format.head_size,
                problem->format.dtype, (int)problem->reach_left, (int)problem->reach_right,
                problem->split_count, problem->softcap, problem->has_alibi, problem->has_sinks);
    for (uint32_t i = 0; i < problem->sequence_count; i++)
        print_error("  %u queries from position %d, %u keys\n", problem->sequences[i].query_count,
                    problem->sequences[i].first_position, problem->sequences[i].key_count);
}

/* Values are at most 1, so weights rounded to the pages' type move an output by at most that
 * type's rounding. Sums in fp32 and fast exponentials get a little on top. */
static void assert_near(const struct attention_case *problem, const struct answer *got,
                        const struct answer *want)
{
    const double arithmetic = 2e-4, lse_tolerance = 1e-3;
    size_t head_size = want->extent.head_size, heads = want->extent.heads;
    for (size_t i = 0; i < want->extent.rows * heads * head_size; i++) {
        double tolerance = rounding(problem->format.dtype) + arithmetic +
                           2 * rounding(problem->output_dtype) * fabsf(want->values[i]);
        size_t head = i / head_size;
        if (is_close(got->values[i], want->values[i], tolerance) &&
            is_close(got->lse[head], want->lse[head], lse_tolerance))
            continue;
        describe(problem);
        fail_msg("row %zu, head %zu, element %zu is %g with LSE %g, not %g with LSE %g",
                 head / heads, head % heads, i % head_size, got->values[i], got->lse[head],
                 want->values[i], want->lse[head]);
    }
}

/* `part` equals the rows of `whole` from `first_row` on. */
static void assert_same_bits(const struct attention_case *problem, const struct answer *part,
                             const struct answer *whole, size_t first_row)
{
    size_t head_size = part->extent.head_size, first = first_row * part->extent.heads;
    for (size_t i = 0; i < (size_t)part->extent.rows * part->extent.heads * head_size; i++) {
        size_t head = i / head_size;
        float value = whole->values[first * head_size + i], lse = whole->lse[first + head];
        if (part->values[i] == value && part->lse[head] == lse) continue;
        describe(problem);
        fail_msg("row %zu is %a with LSE %a one way, and %a with LSE %a the other",
                 first_row + head / part->extent.heads, part->values[i], part->lse[head], value,
                 lse);
    }
}

static struct answer oracle(const struct attention_case *problem)
{
    struct error error;
    struct sluice_device *reference = reference_device_open(&error);
    assert_non_null(reference);
    struct answer answer = answer_on(reference, problem);
    sluice_device_close(reference);
    return answer;
}

static void assert_near_oracle(const struct attention_case *problem, struct answer got)
{
    struct answer want = oracle(problem);
    assert_near(problem, &got, &want);
    answer_free(&got);
    answer_free(&want);
}

static void check(const struct attention_case *problem)
{
    assert_near_oracle(problem, answer_on(test_device, problem));
}

static uint32_t trials(uint32_t count)
{
    return test_device_is_slow() ? count / 4 : count;
}

/* Near a boundary of pages, tiles or splits, or anywhere. */
static uint32_t random_length(struct dice *dice, uint32_t most)
{
    static const uint32_t units[] = {1, 32, 64, 128, 256, 512};
    uint32_t unit = PICK(dice, units);
    unit = MIN(unit, most);
    return dice_between(dice, 1, most / unit) * unit + dice_between(dice, 0, 2) - 1;
}

static void randomise_options(struct attention_case *problem, struct dice *dice)
{
    static const enum sluice_dtype dtypes[] = {SLUICE_BF16, SLUICE_FP16, SLUICE_FP32};
    problem->format.dtype = dice_one_in(dice, 2) ? SLUICE_FP16 : SLUICE_BF16;
    problem->input_dtype = dice_one_in(dice, 2) ? problem->format.dtype : PICK(dice, dtypes);
    problem->output_dtype = PICK(dice, dtypes);
    problem->is_aligned = dice_one_in(dice, 2);
    if (dice_one_in(dice, 2)) problem->reach_left = random_length(dice, 200);
    if (dice_one_in(dice, 4))
        problem->reach_right = dice_one_in(dice, 2) ? SLUICE_UNLIMITED : random_length(dice, 70);
    if (dice_one_in(dice, 3)) problem->split_count = dice_between(dice, 1, 8);
    if (dice_one_in(dice, 4)) problem->softcap = dice_one_in(dice, 2) ? 1.5f : 50;
    problem->has_alibi = dice_one_in(dice, 4);
    problem->has_sinks = dice_one_in(dice, 2);
    for (uint32_t head = 0; head < RIG_HEADS; head++)
        problem->sinks[head] =
            dice_one_in(dice, 4) ? copysignf(100, dice_float(dice, 1)) : dice_float(dice, 8);
}

/* A ragged batch of decode rows, short runs and prefill, kept to a cost that the oracle can bear.
 */
static struct attention_case random_case(struct dice *dice)
{
    static const uint32_t head_sizes[] = {64, 64, 64, 128, 128, 256, 8, 40, 80};
    static const uint32_t query_counts[] = {1, 1, 1, 1, 0, 2, 3, 5, 17, 40};
    struct attention_case problem =
        case_of(dice_between(dice, 1, 2), dice_between(dice, 1, 8), PICK(dice, head_sizes));
    randomise_options(&problem, dice);
    for (uint32_t count = dice_between(dice, 1, 4); count > 0; count--) {
        uint32_t query_count = PICK(dice, query_counts);
        case_add(&problem, query_count, random_length(dice, query_count > 3 ? 300 : 1100));
        if (dice_one_in(dice, 6))
            problem.sequences[problem.sequence_count - 1].first_position +=
                (int32_t)dice_between(dice, 0, 200) - 100;
    }
    return problem;
}

static void random_batches_match_the_reference(void **state)
{
    (void)state;
    struct dice dice = {1, 0};
    for (uint32_t i = 0; i < trials(120); i++) {
        struct attention_case problem = random_case(&dice);
        check(&problem);
    }
}

static void every_head_size_works(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {1,   2,   7,   31,  33,  64,  65, 96,
                                     128, 129, 192, 256, 257, 511, 512};
    for (uint32_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct attention_case problem = case_of(2, 2, sizes[i / 2]);
        problem.format.dtype = problem.input_dtype = i % 2 ? SLUICE_FP16 : SLUICE_BF16;
        problem.is_aligned = i % 2 == 0;
        problem.split_count = 2;
        case_add(&problem, 1, 75);
        case_add(&problem, 19, 35);
        check(&problem);
    }
}

static void every_group_size_works(void **state)
{
    (void)state;
    static const uint32_t groups[] = {1,  2,  3,  4,  5,  6,  7,  8,  9, 10,
                                      11, 12, 13, 14, 15, 16, 17, 32, 59};
    for (uint32_t i = 0; i < COUNT_OF(groups); i++) {
        struct attention_case problem = case_of(groups[i] > 16 ? 1 : 2, groups[i], 64);
        problem.has_alibi = problem.has_sinks = true;
        for (uint32_t head = 0; head < RIG_HEADS; head++)
            problem.sinks[head] = (float)head / 8;
        problem.split_count = i % 3;
        case_add(&problem, 1, 130);
        case_add(&problem, 2, 33);
        case_add(&problem, 18, 41);
        check(&problem);
    }
}

static void lengths_around_pages_and_splits_work(void **state)
{
    (void)state;
    static const uint32_t boundaries[] = {1, 32, 64, 128, 256, 512, 1024, 4096, 8192 + 1024};
    for (uint32_t i = 0; i < COUNT_OF(boundaries); i++) {
        struct attention_case problem = case_of(1, 2, 64);
        for (uint32_t length = boundaries[i] - 1; length <= boundaries[i] + 1; length++)
            case_add(&problem, 1, length);
        if (boundaries[i] <= 1024) case_add(&problem, 20, boundaries[i] + 10);
        check(&problem);
    }
}

/* Kernels fold the scale into other steps, and approximate tanh. */
static void any_scale_and_softcap_work(void **state)
{
    (void)state;
    static const float settings[][2] = {{0, 0}, {-0.5f, 0}, {0.5f, 1e6f}, {0.5f, FLT_MAX}};
    for (uint32_t i = 0; i < COUNT_OF(settings); i++) {
        struct attention_case problem = case_of(1, 2, 64);
        problem.scale = settings[i][0];
        problem.softcap = settings[i][1];
        case_add(&problem, 1, 300);
        case_add(&problem, 20, 300);
        check(&problem);
    }
}

static void long_prefills_match_the_reference(void **state)
{
    (void)state;
    static const uint32_t reaches[] = {SLUICE_UNLIMITED, 127};
    for (uint32_t i = 0; i < 2 * COUNT_OF(reaches); i++) {
        struct attention_case problem = case_of(1, 1 + i, i % 2 ? 64 : 128);
        problem.reach_left = reaches[i / 2];
        problem.is_aligned = true;
        case_add(&problem, test_device_is_slow() ? 140 : 330, 330);
        check(&problem);
    }
}

static void splits_give_the_same_bits_in_parallel_and_in_turn(void **state)
{
    (void)state;
    struct dice dice = {2, 0};
    for (uint32_t i = 0; i < trials(40); i++) {
        struct attention_case problem = random_case(&dice);
        struct answer parallel = answer_on(test_device, &problem);
        problem.has_no_scratch = true;
        struct answer in_turn = answer_on(test_device, &problem);
        assert_same_bits(&problem, &in_turn, &parallel, 0);
        answer_free(&parallel);
        answer_free(&in_turn);
    }
}

static void assert_same_alone(const struct attention_case *problem, const struct answer *whole,
                              struct rig_sequence sequence, uint32_t first_row, uint32_t threads)
{
    struct attention_case alone = *problem;
    alone.sequences[0] = sequence;
    alone.sequence_count = 1;
    struct sluice_device *device = test_device_is_exact() ? test_device_open(threads) : test_device;
    struct answer part = answer_on(device, &alone);
    assert_same_bits(problem, &part, whole, first_row);
    answer_free(&part);
    if (device != test_device) sluice_device_close(device);
}

/* On the CPU that holds for any run of a sequence's rows too, and on any number of threads. */
static void a_sequence_has_the_same_bits_alone(void **state)
{
    (void)state;
    struct dice dice = {3, 0};
    for (uint32_t trial = 0; trial < trials(40); trial++) {
        struct attention_case problem = random_case(&dice);
        problem.split_count = 0;
        case_add(&problem, 1, 5000);
        struct answer whole = answer_on(test_device, &problem);
        for (uint32_t i = 0, row = 0; i < problem.sequence_count; i++) {
            struct rig_sequence sequence = problem.sequences[i];
            uint32_t skipped = 0;
            if (test_device_is_exact() && sequence.query_count > 1) {
                skipped = dice_between(&dice, 0, sequence.query_count - 1);
                sequence.first_position += (int32_t)skipped;
                sequence.query_count = dice_between(&dice, 1, sequence.query_count - skipped);
            }
            assert_same_alone(&problem, &whole, sequence, row + skipped, 1 + trial % 3);
            row += problem.sequences[i].query_count;
        }
        answer_free(&whole);
    }
}

static void accumulate(struct rig *rig, uint32_t begin, uint32_t end)
{
    assert_call(rig->device, sluice_accumulate(rig->plan, &rig->input, begin, end, &rig->state));
}

static struct answer chain(struct rig *rig, struct dice *dice, bool cuts_at_splits)
{
    uint32_t begin = 0;
    assert_call(rig->device, sluice_state_reset(rig->device, &rig->state));
    for (uint32_t cuts = dice_between(dice, 1, 3); cuts > 0; cuts--) {
        uint32_t end = begin + dice_between(dice, 0, 300);
        if (cuts_at_splits) end = sluice_plan_next_split(rig->plan, end);
        accumulate(rig, begin, end);
        begin = end;
    }
    accumulate(rig, begin, SLUICE_UNLIMITED);
    struct sluice_output output = rig_new_output(rig, rig->problem.output_dtype);
    output.sinks = rig->output.sinks;
    assert_call(rig->device, sluice_finish(rig->device, &rig->state, &output));
    return rig_read(rig, &output);
}

static void chained_calls_equal_one_call(void **state)
{
    (void)state;
    struct dice dice = {4, 0};
    for (uint32_t i = 0; i < trials(48); i++) {
        struct attention_case problem = random_case(&dice);
        struct rig rig;
        rig_open(&rig, test_device, &problem);
        assert_call(test_device, sluice_attend(rig.plan, &rig.input, &rig.output));
        struct answer single = rig_read(&rig, &rig.output), chained = chain(&rig, &dice, true);
        assert_same_bits(&problem, &chained, &single, 0);
        assert_near_oracle(&problem, chain(&rig, &dice, false));
        answer_free(&single);
        answer_free(&chained);
        rig_close(&rig);
    }
}

/* A tree of prefixes: each sequence forks from an earlier one, or from none. On a GPU the heads of
 * a group above 8 may fill a block alone, and then share only through the cache. */
static struct attention_case forking_case(struct dice *dice)
{
    struct attention_case problem = case_of(dice_between(dice, 1, 2), dice_between(dice, 1, 8),
                                            dice_one_in(dice, 3) ? 128 : 64);
    randomise_options(&problem, dice);
    problem.split_count = 0;
    bool is_flat = dice_one_in(dice, 3);
    case_add(&problem, 1, 600 + random_length(dice, 600));
    for (uint32_t count = dice_between(dice, 1, test_device_is_slow() ? 6 : 20); count > 0;
         count--) {
        bool is_first_fork = problem.sequence_count == 1;
        uint32_t parent = is_flat ? 0 : dice_between(dice, 0, problem.sequence_count - 1);
        uint32_t most = problem.sequences[parent].key_count / SLUICE_PAGE_TOKENS;
        uint32_t pages = is_first_fork || dice_one_in(dice, 2) ? most : dice_between(dice, 0, most);
        uint32_t query_count = is_first_fork || !dice_one_in(dice, 6) ? 1 : 3;
        case_add(&problem, query_count, pages * SLUICE_PAGE_TOKENS + random_length(dice, 300));
        problem.sequences[problem.sequence_count - 1].shared_pages = pages;
        problem.sequences[problem.sequence_count - 1].parent = parent;
    }
    /* A window that the first two sequences are inside, and later ones may not be. */
    uint32_t window = MAX(problem.sequences[0].key_count, problem.sequences[1].key_count);
    problem.reach_left = is_flat ? window : SLUICE_UNLIMITED;
    return problem;
}

static void reading_shared_pages_once_changes_no_bit(void **state)
{
    (void)state;
    struct dice dice = {6, 0};
    for (uint32_t i = 0; i < trials(24); i++) {
        struct attention_case problem = forking_case(&dice);
        struct rig rig;
        rig_open(&rig, test_device, &problem);
        assert_true(rig.plan->shared.work_count > 0 || strcmp(test_device_name, "reference") == 0);
        assert_call(test_device, sluice_attend(rig.plan, &rig.input, &rig.output));
        struct answer shared = rig_read(&rig, &rig.output), chained = chain(&rig, &dice, true);
        rig_close(&rig);
        problem.hides_tables = true;
        struct answer apart = answer_on(test_device, &problem);
        assert_same_bits(&problem, &shared, &apart, 0);
        assert_same_bits(&problem, &chained, &apart, 0);
        answer_free(&apart);
        answer_free(&chained);
        assert_near_oracle(&problem, shared);
    }
}

static void parts_merged_by_lse_equal_one_call(void **state)
{
    (void)state;
    struct dice dice = {5, 0};
    for (uint32_t trial = 0; trial < trials(32); trial++) {
        struct attention_case problem = random_case(&dice);
        struct rig rig;
        rig_open(&rig, test_device, &problem);
        uint32_t cuts[] = {0, dice_between(&dice, 0, 99), dice_between(&dice, 99, 600), UINT32_MAX};
        struct sluice_output outputs[3];
        struct sluice_part parts[3];
        for (uint32_t i = 0; i < COUNT_OF(parts); i++) {
            outputs[i] = rig_new_output(&rig, SLUICE_FP32);
            assert_call(test_device, sluice_state_reset(test_device, &rig.state));
            accumulate(&rig, cuts[i], cuts[i + 1]);
            assert_call(test_device, sluice_finish(test_device, &rig.state, &outputs[i]));
            parts[i] = (struct sluice_part){outputs[i].rows, outputs[i].lse};
        }
        struct sluice_output merged = trial % 2 ? outputs[1] : rig.output;
        merged.sinks = rig.output.sinks;
        assert_call(test_device, sluice_merge(test_device, &rig.extent, parts, 3, &merged));
        assert_near_oracle(&problem, rig_read(&rig, &merged));
        rig_close(&rig);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_head_size_works),
        cmocka_unit_test(every_group_size_works),
        cmocka_unit_test(lengths_around_pages_and_splits_work),
        cmocka_unit_test(any_scale_and_softcap_work),
        cmocka_unit_test(long_prefills_match_the_reference),
        cmocka_unit_test(random_batches_match_the_reference),
        cmocka_unit_test(splits_give_the_same_bits_in_parallel_and_in_turn),
        cmocka_unit_test(a_sequence_has_the_same_bits_alone),
        cmocka_unit_test(chained_calls_equal_one_call),
        cmocka_unit_test(reading_shared_pages_once_changes_no_bit),
        cmocka_unit_test(parts_merged_by_lse_equal_one_call),
    };
    return test_on_devices(argc, argv, tests, COUNT_OF(tests));
}
