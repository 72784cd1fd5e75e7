#include "tests/kernels/cuda/host/emulator.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "base/check.h"
#include "tests/kernels/cuda/host/fiber.h"

namespace emulator
{
namespace
{

constexpr uint32_t MOST_THREADS = 1024, MOST_GRID_ROWS = 65535;
constexpr uint32_t EVERY_LANE = 0xffffffff;
constexpr size_t SHARED_ALIGNMENT = 128;
constexpr int POISON = 0xff; /* NaN in every floating-point type, and a wild index */

void thread_main();

struct pending_copy {
    uint4 data;
    void *target;
    uint32_t group;
};

struct gpu_thread {
    fiber context{thread_main};
    std::vector<pending_copy> copies;
    uint32_t closed_groups = 0;
};

/* Each mask has a bit for a lane. */
struct warp {
    uint32_t runnable, at_barrier, at_rendezvous;
    warp_operation *operation;
    void *operands[LANES];
};

struct machine {
    const kernel_call *call = nullptr;
    fiber scheduler;
    std::deque<gpu_thread> thread_pool;
    gpu_thread *threads[MOST_THREADS] = {};
    warp warps[MOST_THREADS / LANES] = {};
    char *shared = nullptr;
    bool lanes_fall = false, has_waited = false;
    std::minstd_rand random;
};

thread_local machine *gpu;

gpu_thread &this_thread()
{
    return *gpu->threads[threadIdx.x];
}

warp &this_warp()
{
    return gpu->warps[threadIdx.x / LANES];
}

uint32_t this_lane_bit()
{
    return 1u << threadIdx.x % LANES;
}

void switch_to_warp(fiber &from, uint32_t index)
{
    uint32_t runnable = gpu->warps[index].runnable;
    uint32_t lane = gpu->lanes_fall ? LANES - 1 - __builtin_clz(runnable) : __builtin_ctz(runnable);
    threadIdx.x = index * LANES + lane;
    from.switch_to(this_thread().context);
}

/* Returns once this thread has been made runnable again. */
void suspend()
{
    fiber &self = this_thread().context;
    if (this_warp().runnable &= ~this_lane_bit())
        switch_to_warp(self, threadIdx.x / LANES);
    else
        self.switch_to(gpu->scheduler);
}

void thread_main()
{
    for (;;) {
        gpu->call->body(gpu->call->arguments);
        this_thread().copies.clear();
        suspend();
    }
}

/* Runs every warp to its next block barrier or its end. Returns whether any is at a barrier. */
bool run_to_barrier(std::vector<uint32_t> &warp_order)
{
    std::shuffle(warp_order.begin(), warp_order.end(), gpu->random);
    bool any_waits = false;
    for (uint32_t index : warp_order) {
        warp &lanes = gpu->warps[index];
        if (!lanes.runnable) continue;
        gpu->lanes_fall = gpu->random() % 2;
        switch_to_warp(gpu->scheduler, index);
        if (lanes.at_rendezvous) fail("deadlock: some lanes never reach a warp operation");
        lanes.runnable = lanes.at_barrier;
        lanes.at_barrier = 0;
        any_waits |= lanes.runnable != 0;
    }
    return any_waits;
}

std::vector<uint32_t> count_to(size_t count)
{
    std::vector<uint32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

void run_blocks(const kernel_call &call)
{
    std::vector<uint32_t> blocks = count_to((size_t)call.grid.x * call.grid.y * call.grid.z);
    std::vector<uint32_t> warp_order = count_to(call.threads / LANES);
    std::shuffle(blocks.begin(), blocks.end(), gpu->random);
    for (uint32_t block : blocks) {
        blockIdx = {block % call.grid.x, block / call.grid.x % call.grid.y,
                    block / call.grid.x / call.grid.y};
        memset(gpu->shared, POISON, call.shared_bytes);
        for (uint32_t index : warp_order)
            gpu->warps[index].runnable = EVERY_LANE;
        while (run_to_barrier(warp_order)) {
        }
    }
}

void require_valid_launch(const kernel_call &call)
{
    if (!call.grid.x || !call.grid.y || !call.grid.z) fail("empty grid");
    if (call.grid.y > MOST_GRID_ROWS || call.grid.z > MOST_GRID_ROWS) fail("grid too large");
    if (!call.threads || call.threads % LANES || call.threads > MOST_THREADS)
        fail("a block must be 1 to 32 whole warps");
    if (call.shared_bytes > MOST_SHARED_BYTES) fail("more shared memory than every GPU has");
}

} // namespace

void run(const kernel_call &call)
{
    static thread_local machine own;
    gpu = &own;
    require_valid_launch(call);
    while (own.thread_pool.size() < call.threads) {
        gpu_thread &added = own.thread_pool.emplace_back();
        own.threads[own.thread_pool.size() - 1] = &added;
    }
    /* Of the exact size, so that ASan guards both ends. */
    CHECK(posix_memalign((void **)&own.shared, SHARED_ALIGNMENT, call.shared_bytes) == 0);
    own.call = &call;
    own.has_waited = false;
    gridDim = call.grid;
    blockDim = call.threads;
    threadIdx = {0, 0, 0};
    run_blocks(call);
    free(own.shared);
    if (!own.has_waited) fail("the kernel never calls wait_for_earlier_kernels()");
}

void fail(const char *fault)
{
    fprintf(stderr, "CUDA emulator: %s (block %u,%u,%u, thread %u)\n", fault, blockIdx.x,
            blockIdx.y, blockIdx.z, threadIdx.x);
    abort();
}

void *shared_memory()
{
    return gpu->shared;
}

void require_shared_vector(const void *address)
{
    require_aligned(address, sizeof(uint4));
    size_t offset = (uintptr_t)address - (uintptr_t)gpu->shared;
    if (offset / sizeof(uint4) >= gpu->call->shared_bytes / sizeof(uint4))
        fail("access outside shared memory");
}

void block_barrier()
{
    this_warp().at_barrier |= this_lane_bit();
    suspend();
}

void note_wait_for_earlier_kernels()
{
    gpu->has_waited = true;
}

void rendezvous(warp_operation *operation, void *operands)
{
    warp &lanes = this_warp();
    if (lanes.at_rendezvous && lanes.operation != operation)
        fail("deadlock: lanes wait in different warp operations");
    lanes.operation = operation;
    lanes.operands[threadIdx.x % LANES] = operands;
    if ((lanes.at_rendezvous |= this_lane_bit()) != EVERY_LANE) return suspend();
    operation(lanes.operands);
    lanes.at_rendezvous = 0;
    lanes.runnable = EVERY_LANE;
}

void copy_async(void *shared, const uint4 &data)
{
    require_shared_vector(shared);
    memset(shared, POISON, sizeof data);
    this_thread().copies.push_back({data, shared, this_thread().closed_groups});
}

void copy_commit()
{
    this_thread().closed_groups++;
}

void copy_wait(uint32_t pending_groups)
{
    gpu_thread &thread = this_thread();
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && thread.closed_groups - copy->group > pending_groups;
         ++copy)
        memcpy(copy->target, &copy->data, sizeof copy->data);
    thread.copies.erase(thread.copies.begin(), copy);
}

} // namespace emulator
