/* The host version of kernels/cuda/launch.cuh: queues the kernel for the emulator. */
#pragma once

#include "tests/kernels/cuda/host/emulator.h"
#include "tests/kernels/cuda/host/queue.h"

struct launch_shape {
    dim3 grid;
    uint32_t threads;
    size_t shared_bytes = 0;
};

template <auto KERNEL, typename Arguments>
bool launch(sluice_device *device, const launch_shape &shape, const Arguments &arguments)
{
    gpu_enqueue(static_cast<gpu *>(device->stream), [shape, arguments] {
        auto body = [](const void *own) { KERNEL(*static_cast<const Arguments *>(own)); };
        emulator::run({shape.grid, shape.threads, shape.shared_bytes, body, &arguments});
    });
    return true;
}
