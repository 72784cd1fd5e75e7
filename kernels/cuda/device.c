#include "kernels/cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/backend.h"

static struct gpu *gpu_of(struct sluice_device *device)
{
    return cuda_device_of(device)->gpu;
}

static void close_device(struct sluice_device *device)
{
    gpu_close(gpu_of(device));
    free(cuda_device_of(device));
}

static struct device_memory read_memory(struct sluice_device *device)
{
    return gpu_memory(gpu_of(device));
}

static void *alloc_memory(struct sluice_device *device, size_t bytes)
{
    return gpu_alloc(gpu_of(device), bytes, &device->error);
}

static void free_memory(struct sluice_device *device, void *memory)
{
    gpu_free(gpu_of(device), memory);
}

static bool copy_and_wait(struct sluice_device *device, void *to, const void *from, size_t bytes)
{
    gpu_copy(gpu_of(device), to, from, bytes);
    return gpu_wait(gpu_of(device), &device->error);
}

static const struct device_ops cuda_ops = {
    .close = close_device,
    .memory = read_memory,
    .alloc = alloc_memory,
    .free = free_memory,
    .upload = copy_and_wait,
    .download = copy_and_wait,
    .page_bytes = cuda_page_bytes,
    .write_kv = cuda_write_kv,
    .plan_create = cuda_plan_create,
    .plan_destroy = cuda_plan_destroy,
    .plan_set = cuda_plan_set,
    .attend = cuda_attend,
    .state_reset = cuda_state_reset,
    .accumulate = cuda_accumulate,
    .finish = cuda_finish,
    .merge = cuda_merge,
    .backend_create = cuda_backend_create,
};

struct sluice_device *sluice_cuda_open(const char *version, struct error *error)
{
    if (strcmp(version, SLUICE_VERSION) != 0) {
        error_set(error, "%s is from sluice %s, not %s", CUDA_MODULE_FILE, SLUICE_VERSION, version);
        return NULL;
    }
    struct cuda_device *device = calloc(1, sizeof *device);
    if (!device) {
        error_set(error, "out of memory");
        return NULL;
    }
    device->gpu = gpu_open(&device->properties, error);
    if (!device->gpu) {
        free(device);
        return NULL;
    }
    device->base.ops = &cuda_ops;
    device->base.stream = gpu_stream(device->gpu);
    snprintf(device->base.description, sizeof device->base.description, "CUDA, %s, sm_%u",
             device->properties.name, device->properties.capability);
    return &device->base;
}
