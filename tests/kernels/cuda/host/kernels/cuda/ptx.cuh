/* The host version of kernels/cuda/ptx.cuh, which says what each wrapper does. */
#pragma once

#include <float.h>

#include "tests/kernels/cuda/host/warp_operations.h"

#define DEVICE_METHOD inline
#define DEVICE_INLINE static DEVICE_METHOD

constexpr uint32_t WARP_LANES = emulator::LANES;
constexpr uint32_t ALL_LANES = 0xffffffff;

using emulator::block_barrier;
using emulator::copy_commit;

template <typename T>
T *shared_memory()
{
    return static_cast<T *>(emulator::shared_memory());
}

inline void warp_barrier()
{
    emulator::rendezvous(emulator::only_meet, nullptr);
}

template <typename T>
T *pin_shared(T *pointer)
{
    warp_barrier();
    return pointer;
}

inline void device_fence()
{
}

inline void wait_for_earlier_kernels()
{
    emulator::note_wait_for_earlier_kernels();
}

inline void let_next_kernel_start()
{
}

template <typename T>
T atomic_add(T *address, T value)
{
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <typename T>
T atomic_max(T *address, T value)
{
    T old = *address;
    *address = max(old, value);
    return old;
}

inline uint32_t atomic_count(uint32_t *address, uint32_t last)
{
    uint32_t old = *address;
    *address = old >= last ? 0 : old + 1;
    return old;
}

template <typename T>
T shuffle(T value, uint32_t from_lane)
{
    static_assert(sizeof value == 4 || sizeof value == 8);
    emulator::shuffle_operands operands = {0, 0, from_lane};
    memcpy(&operands.offered, &value, sizeof value);
    emulator::rendezvous(emulator::exchange, &operands);
    memcpy(&value, &operands.received, sizeof value);
    return value;
}

template <typename T>
T shuffle_xor(T value, uint32_t lane_mask)
{
    return shuffle(value, threadIdx.x ^ lane_mask);
}

template <typename T>
T shuffle_up(T value, uint32_t distance)
{
    uint32_t lane = threadIdx.x % WARP_LANES;
    return shuffle(value, lane < distance ? lane : lane - distance);
}

inline uint32_t warp_ballot(bool vote)
{
    uint32_t votes = vote;
    emulator::rendezvous(emulator::collect_votes, &votes);
    return votes;
}

template <sluice_dtype TYPE>
void mma_16x8x16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    emulator::mma_operands operands = {
        {a[0], a[1], a[2], a[3]}, {b0, b1}, {sums[0], sums[1], sums[2], sums[3]}};
    emulator::rendezvous(TYPE == SLUICE_BF16 ? emulator::multiply_bf16 : emulator::multiply_fp16,
                         &operands);
    memcpy(sums, operands.sums, sizeof sums);
}

inline void load_matrices(uint32_t (&pairs)[4], const void *row)
{
    emulator::load_operands operands = {row, pairs};
    emulator::rendezvous(emulator::load_four, &operands);
}

inline void load_matrices_transposed(uint32_t (&pairs)[4], const void *row)
{
    emulator::load_operands operands = {row, pairs};
    emulator::rendezvous(emulator::load_four_and_transpose, &operands);
}

inline void copy_async(void *shared, const void *global, uint32_t bytes = 16)
{
    uint4 data = {};
    emulator::require_aligned(global, sizeof data);
    if (bytes > sizeof data) emulator::fail("a copy of more than 16 bytes");
    if (bytes == sizeof data)
        memcpy(&data, global, sizeof data);
    else if (bytes)
        memcpy(&data, global, bytes);
    emulator::copy_async(shared, data);
}

template <uint32_t PENDING>
void copy_wait()
{
    emulator::copy_wait(PENDING);
}

template <typename T>
T load_from_l2(const T *global)
{
    emulator::require_aligned(global, sizeof *global);
    return *global;
}

inline void prefetch_to_l2(const void *)
{
}

inline float fast_exp2(float x)
{
    return x < FLT_MIN_EXP - 1 ? 0 : exp2f(x);
}

inline float fast_divide(float dividend, float divisor)
{
    return dividend / divisor;
}

template <sluice_dtype TYPE>
uint32_t pack_pair(float first, float second)
{
    auto narrow = TYPE == SLUICE_BF16 ? bf16_from_float : fp16_from_float;
    return narrow(first) | (uint32_t)narrow(second) << 16;
}

template <sluice_dtype TYPE>
float2 unpack_pair(uint32_t pair)
{
    auto widen = TYPE == SLUICE_BF16 ? bf16_to_float : fp16_to_float;
    return {widen(pair & 0xffff), widen(pair >> 16)};
}

inline uint32_t scale_bf16_pair(uint32_t pair, uint16_t factor)
{
    float2 values = unpack_pair<SLUICE_BF16>(pair);
    return pack_pair<SLUICE_BF16>(values.x * bf16_to_float(factor),
                                  values.y * bf16_to_float(factor));
}
