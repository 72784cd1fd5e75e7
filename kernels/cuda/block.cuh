/* What the kernels of the forward pass share: one block size, and sums over a block. */
#pragma once

#include <string.h>
#include <type_traits>

#include "kernels/cuda/device.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"

constexpr uint32_t BLOCK_WARPS = 8;
constexpr uint32_t BLOCK_THREADS = BLOCK_WARPS * WARP_LANES;
/* bf16 values in a 16-byte access. */
constexpr uint32_t VECTOR_ELEMENTS = 8;

/* A launch that fails is remembered like any other queued call. */
template <auto KERNEL, typename Arguments>
void queue_kernel(cuda_device *device, dim3 grid, size_t shared_bytes, const Arguments &arguments)
{
    if (!launch<KERNEL>(&device->base, {grid, BLOCK_THREADS, shared_bytes}, arguments))
        gpu_fail(device->gpu, "the forward pass", device->base.error.message);
}

/* How a short kernel begins: the next one may get ready while this one waits and runs. */
DEVICE_INLINE void begin_short_kernel()
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
}

/* Applies a warp shuffle to each word of a value. */
template <typename T, typename Shuffle>
DEVICE_INLINE T shuffle_words(T value, Shuffle shuffle_word)
{
    constexpr size_t BYTES = sizeof(T);
    using word = std::conditional_t<BYTES % sizeof(uint64_t) == 0, uint64_t, uint32_t>;
    word words[BYTES / sizeof(word)];
    memcpy(words, &value, sizeof value);
    for (word &each : words)
        each = shuffle_word(each);
    memcpy(&value, words, sizeof value);
    return value;
}

/* `combine` must be commutative. The order is fixed, and every lane gets the result. */
template <typename T, typename Combine>
DEVICE_INLINE T warp_reduce(T value, Combine combine)
{
#pragma unroll
    for (uint32_t mask = WARP_LANES / 2; mask > 0; mask /= 2)
        value = combine(value,
                        shuffle_words(value, [=](auto word) { return shuffle_xor(word, mask); }));
    return value;
}

template <typename T>
DEVICE_INLINE T warp_sum(T value)
{
    return warp_reduce(value, [](T a, T b) { return a + b; });
}

/* The sum over this lane and those before it. */
template <typename T>
DEVICE_INLINE T warp_running_sum(T value)
{
#pragma unroll
    for (uint32_t distance = 1; distance < WARP_LANES; distance *= 2) {
        T earlier = shuffle_words(value, [=](auto word) { return shuffle_up(word, distance); });
        if (threadIdx.x % WARP_LANES >= distance) value = value + earlier;
    }
    return value;
}

/* The functions below pass values through the start of shared memory, and end in a barrier. */
struct alignas(16) block_exchange {
    char bytes[BLOCK_WARPS * 32];
};

template <typename T>
DEVICE_INLINE T *exchange_slots()
{
    static_assert(BLOCK_WARPS * sizeof(T) <= sizeof(block_exchange));
    return shared_memory<T>();
}

template <typename T, typename Combine>
DEVICE_INLINE T block_reduce(T value, Combine combine)
{
    T *of_warp = exchange_slots<T>();
    value = warp_reduce(value, combine);
    if (threadIdx.x % WARP_LANES == 0) of_warp[threadIdx.x / WARP_LANES] = value;
    block_barrier();
    value = of_warp[0];
    for (uint32_t warp = 1; warp < BLOCK_WARPS; warp++)
        value = combine(value, of_warp[warp]);
    block_barrier();
    return value;
}

template <typename T>
DEVICE_INLINE T block_sum(T value)
{
    return block_reduce(value, [](T a, T b) { return a + b; });
}

template <typename T>
DEVICE_INLINE T block_max(T value)
{
    return block_reduce(value, [](T a, T b) { return a < b ? b : a; });
}

/* The sum over this thread and those before it. */
template <typename T>
DEVICE_INLINE T block_running_sum(T value)
{
    T *of_warp = exchange_slots<T>();
    uint32_t lane = threadIdx.x % WARP_LANES, warp = threadIdx.x / WARP_LANES;
    value = warp_running_sum(value);
    if (lane == WARP_LANES - 1) of_warp[warp] = value;
    block_barrier();
    for (uint32_t earlier = 0; earlier < warp; earlier++)
        value = value + of_warp[earlier];
    block_barrier();
    return value;
}

/* Gives every thread the value of the one thread that `is_source`. */
template <typename T>
DEVICE_INLINE T block_broadcast(T value, bool is_source)
{
    T *slot = exchange_slots<T>();
    if (is_source) *slot = value;
    block_barrier();
    value = *slot;
    block_barrier();
    return value;
}
