/* The CUDA device, as the other files of the module see it. */
#pragma once

#include "kernels/cuda/runtime.h"

BEGIN_C

struct cuda_device {
    struct sluice_device base;
    struct gpu *gpu;
    struct gpu_properties properties;
};

static inline struct cuda_device *cuda_device_of(struct sluice_device *device)
{
    return CONTAINER_OF(device, struct cuda_device, base);
}

/* How an operation ends: whether every call so far has succeeded. */
static inline bool cuda_device_check(struct cuda_device *device)
{
    return gpu_check(device->gpu, &device->base.error);
}

/* The module's one export: CUDA_MODULE_ENTRY. */
__attribute__((visibility("default"))) device_module_open sluice_cuda_open;

END_C
