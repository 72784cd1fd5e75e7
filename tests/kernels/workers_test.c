#include <stdatomic.h>
#include <unistd.h>

#include "kernels/cpu/workers.h"
#include "tests/support/testing.h"

enum { MOST_TASKS = 50, MOST_THREADS = 5 };

struct tally {
    uint32_t runs[MOST_TASKS];
    atomic_bool is_busy[MOST_THREADS];
    atomic_uint clashes;
};

static void count_run(const void *context, uint32_t task, uint32_t thread)
{
    struct tally *tally = *(struct tally *const *)context;
    if (atomic_exchange(&tally->is_busy[thread], true)) tally->clashes++;
    tally->runs[task]++;
    tally->is_busy[thread] = false;
}

static void each_task_runs_once_before_the_call_returns(void **state)
{
    (void)state;
    const useconds_t long_enough_to_sleep = 20000;
    struct dice dice = {1, 0};
    for (uint32_t threads = 1; threads <= MOST_THREADS; threads += 2) {
        struct error error;
        struct workers *workers = workers_create(threads, &error);
        assert_non_null(workers);
        for (uint32_t round = 0; round < 5000; round++) {
            struct tally tally = {0}, *context = &tally;
            uint32_t count = dice_between(&dice, 0, MOST_TASKS);
            if (round % 2000 == 0) usleep(long_enough_to_sleep);
            workers_run(workers, count, count_run, &context);
            for (uint32_t task = 0; task < MOST_TASKS; task++)
                assert_int_equal(tally.runs[task], task < count);
            assert_int_equal(tally.clashes, 0);
        }
        workers_free(workers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_before_the_call_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
