/* The one way to start a kernel. Like ptx.cuh, it has a host version in the tests. */
#pragma once

#include <cuda_runtime.h>

#include "kernels/device.h"

struct launch_shape {
    dim3 grid;
    uint32_t threads; /* whole warps, along x */
    size_t shared_bytes = 0;
};

/* Lets `kernel` take all of a block's shared memory, and says whether the code that this GPU runs
 * has the wait that a dependent launch relies on. A failure here shows again in the launch. */
static inline bool prepare_kernel(const void *kernel)
{
    int gpu = 0, shared_bytes = 0;
    cudaFuncAttributes attributes = {};
    cudaGetDevice(&gpu);
    cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu);
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    /* With one division between L1 and shared memory, any two kernels can overlap. */
    cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                         cudaSharedmemCarveoutMaxShared);
    cudaFuncGetAttributes(&attributes, kernel);
    return attributes.ptxVersion >= 90;
}

/* Queues KERNEL(arguments) on the device's stream, which may be capturing a graph. On sm_90 it is
 * a dependent launch, so the kernel must call wait_for_earlier_kernels(). */
template <auto KERNEL, typename Arguments>
bool launch(sluice_device *device, const launch_shape &shape, const Arguments &arguments)
{
    static const bool is_dependent = prepare_kernel(reinterpret_cast<const void *>(KERNEL));
    cudaLaunchAttribute dependent = {};
    dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = shape.grid;
    config.blockDim = shape.threads;
    config.dynamicSmemBytes = shape.shared_bytes;
    config.stream = static_cast<cudaStream_t>(device->stream);
    config.attrs = &dependent;
    config.numAttrs = is_dependent;
    cudaError_t status = cudaLaunchKernelEx(&config, KERNEL, arguments);
    return status == cudaSuccess ||
           FAIL(&device->error, "cannot start a CUDA kernel: %s", cudaGetErrorString(status));
}
