/* The emulator must expose a kernel's faults, or its passing would mean nothing. */
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/cuda/ptx.cuh"
#include "tests/support/testing.h"

namespace
{

constexpr uint32_t THREADS = 64, SHARED_BYTES = THREADS * sizeof(uint4);

thread_local uint4 global[THREADS];

template <void (*BODY)()>
void run_block(uint32_t shared_bytes = SHARED_BYTES)
{
    auto kernel = [](const void *) {
        wait_for_earlier_kernels();
        BODY();
    };
    emulator::run({1, THREADS, shared_bytes, kernel, nullptr});
}

/* How many threads end with 1 in their `global` word, which starts as 1. */
template <void (*BODY)()>
uint32_t count_ones()
{
    for (uint4 &words : global)
        words.x = 1;
    run_block<BODY>();
    uint32_t count = 0;
    for (const uint4 &words : global)
        count += words.x == 1;
    return count;
}

template <uint32_t DISTANCE, void (*BARRIER)()>
void trade()
{
    uint32_t *shared = shared_memory<uint32_t>();
    shared[threadIdx.x] = 1;
    BARRIER();
    global[threadIdx.x].x = shared[threadIdx.x ^ DISTANCE];
}

void nothing()
{
}

void a_missing_barrier_reads_poison(void **)
{
    assert_int_equal((count_ones<trade<WARP_LANES, block_barrier>>()), THREADS);
    assert_int_equal((count_ones<trade<WARP_LANES, warp_barrier>>()), THREADS / 2);
    assert_int_equal((count_ones<trade<1, warp_barrier>>()), THREADS);
    assert_int_equal((count_ones<trade<1, nothing>>()), THREADS / 2);
}

template <uint32_t PENDING>
void copy_over_a_one()
{
    uint4 *own = shared_memory<uint4>() + threadIdx.x;
    own->x = 1;
    copy_async(own, &global[threadIdx.x]);
    copy_commit();
    copy_wait<PENDING>();
    global[threadIdx.x] = *own;
}

void a_copy_in_flight_holds_neither_old_nor_new_data(void **)
{
    assert_int_equal(count_ones<copy_over_a_one<0>>(), THREADS);
    assert_int_equal(count_ones<copy_over_a_one<1>>(), 0);
}

/* `fault` runs in a child process, which must abort with `report`. */
void assert_reported(void (*fault)(), const char *report)
{
    int pipe_ends[2], status = 0;
    assert_int_equal(pipe(pipe_ends), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(pipe_ends[1], STDERR_FILENO);
        fault();
        _exit(0);
    }
    close(pipe_ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char message[256] = "";
    assert_true(read(pipe_ends[0], message, sizeof message - 1) > 0);
    close(pipe_ends[0]);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    if (!strstr(message, report)) fail_msg("'%s' does not say '%s'", message, report);
}

void shuffle_in_one_lane()
{
    if (threadIdx.x == 0) shuffle(0, 0);
}

void part_ways()
{
    if (threadIdx.x % 2)
        warp_ballot(true);
    else
        warp_barrier();
}

void copy_misaligned()
{
    copy_async(shared_memory<uint4>(), &global[0].y);
}

void copy_past_the_end()
{
    copy_async(shared_memory<uint4>() + THREADS, global);
}

void broken_rules_are_reported(void **)
{
    assert_reported([] { run_block<shuffle_in_one_lane>(); }, "never reach a warp operation");
    assert_reported([] { run_block<part_ways>(); }, "different warp operations");
    assert_reported([] { run_block<copy_misaligned>(); }, "misaligned");
    assert_reported([] { run_block<copy_past_the_end>(); }, "outside shared memory");
    assert_reported([] { run_block<nothing>(100 << 10); }, "more shared memory");
    assert_reported(
        [] {
            emulator::run({1, THREADS, 0, [](const void *) {}, nullptr});
        },
        "wait_for_earlier_kernels");
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_barrier_reads_poison),
        cmocka_unit_test(a_copy_in_flight_holds_neither_old_nor_new_data),
        cmocka_unit_test(broken_rules_are_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
