/* kernels/cuda/runtime.h on the host. Fresh memory is poisoned, queued work waits as long as it
 * may, and a graph replays the arguments that it recorded. */
#include "tests/kernels/cuda/host/queue.h"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "base/check.h"

using work_list = std::vector<std::function<void()>>;

struct gpu {
    std::deque<std::function<void()>> queue;
    uint64_t finished = 0; /* pieces of work so far */
    std::shared_ptr<work_list> recording;
    bool has_failed = false;
    struct error failure = {};
};

struct gpu_event {
    uint64_t place = 0;
};

struct gpu_graph {
    std::shared_ptr<work_list> work;
};

namespace
{

constexpr size_t MEMORY_BYTES = size_t{1} << 30;
constexpr size_t ALIGNMENT = 256;
constexpr int POISON = 0xff; /* NaN in every floating type, and a wild index */

void run_until(struct gpu *gpu, uint64_t place)
{
    CHECK(!gpu->recording);
    for (; gpu->finished < place; gpu->finished++) {
        gpu->queue.front()();
        gpu->queue.pop_front();
    }
}

uint64_t end_of_queue(const struct gpu *gpu)
{
    return gpu->finished + gpu->queue.size();
}

} // namespace

void gpu_enqueue(struct gpu *gpu, std::function<void()> work)
{
    if (gpu->recording)
        gpu->recording->push_back(std::move(work));
    else
        gpu->queue.push_back(std::move(work));
}

struct gpu *gpu_open(struct gpu_properties *properties, struct error *)
{
    /* Few multiprocessors, so that persistent grids loop; and the least shared memory of any
     * supported card. */
    *properties = {"emulated GPU", 90, 4, 99 << 10};
    return new gpu;
}

void gpu_close(struct gpu *gpu)
{
    run_until(gpu, end_of_queue(gpu));
    delete gpu;
}

void *gpu_stream(struct gpu *gpu)
{
    return gpu;
}

void gpu_fail(struct gpu *gpu, const char *call, const char *cause)
{
    if (!gpu->has_failed) error_set(&gpu->failure, "the GPU failed in %s: %s", call, cause);
    gpu->has_failed = true;
}

bool gpu_check(const struct gpu *gpu, struct error *error)
{
    if (gpu->has_failed) *error = gpu->failure;
    return !gpu->has_failed;
}

struct device_memory gpu_memory(struct gpu *)
{
    return {MEMORY_BYTES, MEMORY_BYTES};
}

void *gpu_alloc(struct gpu *gpu, size_t bytes, struct error *error)
{
    CHECK(!gpu->recording);
    void *memory = nullptr;
    if (bytes <= MEMORY_BYTES && posix_memalign(&memory, ALIGNMENT, MAX(bytes, 1)) == 0)
        return memset(memory, POISON, bytes);
    error_set(error, "cannot allocate %zu bytes of GPU memory: out of memory", bytes);
    return nullptr;
}

void gpu_free(struct gpu *gpu, void *memory)
{
    if (memory) run_until(gpu, end_of_queue(gpu));
    free(memory);
}

void *gpu_alloc_pinned(struct gpu *gpu, size_t bytes, struct error *error)
{
    return gpu_alloc(gpu, bytes, error);
}

void gpu_free_pinned(struct gpu *gpu, void *memory)
{
    gpu_free(gpu, memory);
}

void gpu_copy(struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    if (bytes) gpu_enqueue(gpu, [=] { memcpy(to, from, bytes); });
}

void gpu_fill(struct gpu *gpu, void *to, uint8_t byte, size_t bytes)
{
    if (bytes) gpu_enqueue(gpu, [=] { memset(to, byte, bytes); });
}

bool gpu_wait(struct gpu *gpu, struct error *error)
{
    run_until(gpu, end_of_queue(gpu));
    return gpu_check(gpu, error);
}

struct gpu_event *gpu_event_create(struct gpu *, struct error *)
{
    return new gpu_event;
}

void gpu_event_destroy(struct gpu *, struct gpu_event *event)
{
    delete event;
}

void gpu_event_record(struct gpu *gpu, struct gpu_event *event)
{
    CHECK(!gpu->recording);
    event->place = end_of_queue(gpu);
}

bool gpu_event_wait(struct gpu *gpu, struct gpu_event *event, struct error *error)
{
    run_until(gpu, event->place);
    return gpu_check(gpu, error);
}

void gpu_graph_begin(struct gpu *gpu)
{
    CHECK(!gpu->recording);
    gpu->recording = std::make_shared<work_list>();
}

struct gpu_graph *gpu_graph_end(struct gpu *gpu)
{
    CHECK(gpu->recording);
    std::shared_ptr<work_list> work = std::move(gpu->recording);
    return gpu->has_failed ? nullptr : new gpu_graph{work};
}

void gpu_graph_launch(struct gpu *gpu, struct gpu_graph *graph)
{
    gpu_enqueue(gpu, [work = graph->work] {
        for (const auto &piece : *work)
            piece();
    });
}

void gpu_graph_destroy(struct gpu *, struct gpu_graph *graph)
{
    delete graph;
}
