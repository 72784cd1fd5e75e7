#include "kernels/cuda/runtime.h"

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

struct gpu {
    int ordinal;
    cudaStream_t stream;
    bool has_failed;
    struct error failure;
};

enum { OLDEST_CAPABILITY = 80, MEBIBYTE = 1 << 20 };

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

static bool note(struct gpu *gpu, const char *call, cudaError_t status)
{
    if (status != cudaSuccess) gpu_fail(gpu, call, cudaGetErrorString(status));
    return status == cudaSuccess;
}

/* The current card is a property of the thread, and the caller's thread can change. */
#define CALL(gpu, function, ...) (gpu_stream(gpu), note(gpu, #function, function(__VA_ARGS__)))

void *gpu_stream(struct gpu *gpu)
{
    note(gpu, "cudaSetDevice", cudaSetDevice(gpu->ordinal));
    return gpu->stream;
}

static bool find_card(int *ordinal, struct error *error)
{
    int driver = 0, count = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return FAIL(error, "no NVIDIA driver is installed");
    if (driver / 1000 < CUDART_VERSION / 1000)
        return FAIL(error, "the NVIDIA driver supports CUDA %d.%d, but this build needs CUDA %d",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
        return FAIL(error, "no NVIDIA GPU is visible");
    if (status == cudaSuccess) status = cudaGetDevice(ordinal);
    return status == cudaSuccess ||
           FAIL(error, "cannot start CUDA: %s", cudaGetErrorString(status));
}

static bool read_properties(int ordinal, struct gpu_properties *properties, struct error *error)
{
    cudaDeviceProp card;
    cudaError_t status = cudaGetDeviceProperties(&card, ordinal);
    if (status != cudaSuccess)
        return FAIL(error, "cannot query the GPU: %s", cudaGetErrorString(status));
    snprintf(properties->name, sizeof properties->name, "%.79s", card.name);
    properties->capability = card.major * 10 + card.minor;
    properties->multiprocessors = card.multiProcessorCount;
    properties->block_shared_bytes = card.sharedMemPerBlockOptin;
    return properties->capability >= OLDEST_CAPABILITY ||
           FAIL(error, "%s is sm_%u, but sm_%d (Ampere) or newer is needed", properties->name,
                properties->capability, OLDEST_CAPABILITY);
}

struct gpu *gpu_open(struct gpu_properties *properties, struct error *error)
{
    int ordinal = 0;
    if (!find_card(&ordinal, error) || !read_properties(ordinal, properties, error)) return NULL;
    struct gpu *gpu = (struct gpu *)calloc(1, sizeof *gpu);
    if (!gpu) {
        error_set(error, "out of memory");
        return NULL;
    }
    gpu->ordinal = ordinal;
    CALL(gpu, cudaStreamCreateWithFlags, &gpu->stream, cudaStreamNonBlocking);
    if (gpu_check(gpu, error)) return gpu;
    free(gpu);
    return NULL;
}

void gpu_close(struct gpu *gpu)
{
    CALL(gpu, cudaStreamSynchronize, gpu->stream);
    CALL(gpu, cudaStreamDestroy, gpu->stream);
    free(gpu);
}

struct device_memory gpu_memory(struct gpu *gpu)
{
    struct device_memory memory = {0, 0};
    CALL(gpu, cudaMemGetInfo, &memory.free_bytes, &memory.total_bytes);
    return memory;
}

static void *allocate(struct gpu *gpu, cudaError_t (*call)(void **, size_t), const char *kind,
                      size_t bytes, struct error *error)
{
    void *memory = NULL;
    gpu_stream(gpu);
    cudaError_t status = call(&memory, MAX(bytes, 1));
    if (status == cudaSuccess) return memory;
    cudaGetLastError(); /* or the next launch would report it */
    error_set(error, "cannot allocate %zu MiB of %s memory: %s", DIVIDE_UP(bytes, MEBIBYTE), kind,
              cudaGetErrorString(status));
    return NULL;
}

void *gpu_alloc(struct gpu *gpu, size_t bytes, struct error *error)
{
    return allocate(gpu, cudaMalloc, "GPU", bytes, error);
}

void gpu_free(struct gpu *gpu, void *memory)
{
    if (!memory) return;
    CALL(gpu, cudaStreamSynchronize, gpu->stream);
    CALL(gpu, cudaFree, memory);
}

void *gpu_alloc_pinned(struct gpu *gpu, size_t bytes, struct error *error)
{
    return allocate(gpu, cudaMallocHost, "pinned", bytes, error);
}

void gpu_free_pinned(struct gpu *gpu, void *memory)
{
    if (!memory) return;
    CALL(gpu, cudaStreamSynchronize, gpu->stream);
    CALL(gpu, cudaFreeHost, memory);
}

void gpu_copy(struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    CALL(gpu, cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, gpu->stream);
}

void gpu_fill(struct gpu *gpu, void *to, uint8_t byte, size_t bytes)
{
    CALL(gpu, cudaMemsetAsync, to, byte, bytes, gpu->stream);
}

bool gpu_wait(struct gpu *gpu, struct error *error)
{
    CALL(gpu, cudaStreamSynchronize, gpu->stream);
    return gpu_check(gpu, error);
}

struct gpu_event *gpu_event_create(struct gpu *gpu, struct error *error)
{
    cudaEvent_t event = NULL;
    if (CALL(gpu, cudaEventCreateWithFlags, &event, cudaEventDisableTiming | cudaEventBlockingSync))
        return (struct gpu_event *)event;
    *error = gpu->failure;
    return NULL;
}

void gpu_event_destroy(struct gpu *gpu, struct gpu_event *event)
{
    if (event) CALL(gpu, cudaEventDestroy, (cudaEvent_t)event);
}

void gpu_event_record(struct gpu *gpu, struct gpu_event *event)
{
    CALL(gpu, cudaEventRecord, (cudaEvent_t)event, gpu->stream);
}

bool gpu_event_wait(struct gpu *gpu, struct gpu_event *event, struct error *error)
{
    CALL(gpu, cudaEventSynchronize, (cudaEvent_t)event);
    return gpu_check(gpu, error);
}

void gpu_graph_begin(struct gpu *gpu)
{
    CALL(gpu, cudaStreamBeginCapture, gpu->stream, cudaStreamCaptureModeThreadLocal);
}

struct gpu_graph *gpu_graph_end(struct gpu *gpu)
{
    cudaGraph_t recording = NULL;
    cudaGraphExec_t graph = NULL;
    if (!CALL(gpu, cudaStreamEndCapture, gpu->stream, &recording)) return NULL;
    if (!gpu->has_failed) CALL(gpu, cudaGraphInstantiate, &graph, recording, 0);
    CALL(gpu, cudaGraphDestroy, recording);
    return (struct gpu_graph *)graph;
}

void gpu_graph_launch(struct gpu *gpu, struct gpu_graph *graph)
{
    CALL(gpu, cudaGraphLaunch, (cudaGraphExec_t)graph, gpu->stream);
}

void gpu_graph_destroy(struct gpu *gpu, struct gpu_graph *graph)
{
    if (graph) CALL(gpu, cudaGraphExecDestroy, (cudaGraphExec_t)graph);
}
