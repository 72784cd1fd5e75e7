#pragma once

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/workers.h"
#include "kernels/device.h"

struct cpu_device {
    struct sluice_device base;
    const struct cpu_kernels *kernels;
    struct workers *workers;
    uint32_t threads;
};

static inline struct cpu_device *cpu_device_of(struct sluice_device *device)
{
    return CONTAINER_OF(device, struct cpu_device, base);
}
