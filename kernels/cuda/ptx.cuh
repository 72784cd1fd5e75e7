/* Each PTX instruction or intrinsic that the kernels use, behind a small wrapper. The tests put a
 * host version of this file first on the include path, and so run the same kernels with no GPU.
 *
 * That asks three things of a kernel: all 32 lanes take part in each warp operation, shared memory
 * comes from shared_memory() alone, and no block waits for another.
 *
 * A `pair` is two 16-bit values in one word, the first in the low half. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#include "sluice/attention.h"

#define DEVICE_METHOD __device__ __forceinline__
#define DEVICE_INLINE static DEVICE_METHOD

constexpr uint32_t WARP_LANES = 32;
constexpr uint32_t ALL_LANES = 0xffffffff;

/* Shared memory */

/* The launch's `shared_bytes`, aligned to 128. */
template <typename T>
DEVICE_INLINE T *shared_memory()
{
    extern __shared__ __align__(128) char dynamic_shared[];
    return reinterpret_cast<T *>(dynamic_shared);
}

DEVICE_INLINE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* The same pointer into shared memory, from a warp operation. The compiler then keeps it in a
 * register, where it would work it out again from special registers at each use. */
template <typename T>
DEVICE_INLINE T *pin_shared(T *pointer)
{
    uint32_t address = __shfl_xor_sync(ALL_LANES, shared_address(pointer), 0);
    return static_cast<T *>(__cvta_shared_to_generic(address));
}

/* Ordering */

DEVICE_INLINE void block_barrier()
{
    __syncthreads();
}

DEVICE_INLINE void warp_barrier()
{
    __syncwarp();
}

/* Orders this thread's accesses before and after it, as every block sees them. */
DEVICE_INLINE void device_fence()
{
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* On sm_90 a kernel may start while earlier ones still run. So every kernel calls this before it
 * reads what a kernel wrote, or writes global memory. */
DEVICE_INLINE void wait_for_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* The next kernel may start once every block has called this or ended. */
DEVICE_INLINE void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Integer atomics, on global or shared memory. They return the old value and order nothing. */

template <typename T>
DEVICE_INLINE T atomic_add(T *address, T value)
{
    static_assert(T(1) / 2 == 0, "a sum of floats would depend on the order of arrival");
    return atomicAdd(address, value);
}

template <typename T>
DEVICE_INLINE T atomic_max(T *address, T value)
{
    return atomicMax(address, value);
}

/* Counts 0, 1, ..., `last`, 0: a counter of arrivals that resets itself. */
DEVICE_INLINE uint32_t atomic_count(uint32_t *address, uint32_t last)
{
    return atomicInc(address, last);
}

/* Warp operations, on values of 4 or 8 bytes */

template <typename T>
DEVICE_INLINE T shuffle(T value, uint32_t from_lane)
{
    return __shfl_sync(ALL_LANES, value, from_lane);
}

template <typename T>
DEVICE_INLINE T shuffle_xor(T value, uint32_t lane_mask)
{
    return __shfl_xor_sync(ALL_LANES, value, lane_mask);
}

/* The first `distance` lanes keep their own value. */
template <typename T>
DEVICE_INLINE T shuffle_up(T value, uint32_t distance)
{
    return __shfl_up_sync(ALL_LANES, value, distance);
}

DEVICE_INLINE uint32_t warp_ballot(bool vote)
{
    return __ballot_sync(ALL_LANES, vote);
}

/* Tensor cores. With g = lane / 4 and t = lane % 4, a lane holds the pair at row g, columns 2t and
 * 2t + 1 of an 8x8 matrix. */

/* sums[16x8] += a[16x16] * b[16x8].
 *   a[0..3]     rows 0-7 and 8-15 of columns 0-7, then of columns 8-15
 *   b0, b1      column g of b: rows 2t and 2t + 1, then rows 2t + 8 and 2t + 9
 *   sums[0..3]  columns 2t and 2t + 1 of row g, then of row g + 8 */
template <sluice_dtype TYPE>
DEVICE_INLINE void mma_16x8x16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
    if constexpr (TYPE == SLUICE_BF16)
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    else
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Four 8x8 matrices from shared memory. Lane 8m + r gives the 16 bytes of row r of matrix m. */
DEVICE_INLINE void load_matrices(uint32_t (&pairs)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE_INLINE void load_matrices_transposed(uint32_t (&pairs)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* Global memory */

/* Starts to fill 16 aligned bytes of shared memory: `bytes` from `global`, then zeros. */
DEVICE_INLINE void copy_async(void *shared, const void *global, uint32_t bytes = 16)
{
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(shared)), "l"(global), "r"(bytes)
                 : "memory");
}

/* Closes a group of this thread's copies, which may be empty. */
DEVICE_INLINE void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but this thread's last PENDING groups. Other threads need a barrier after it. */
template <uint32_t PENDING>
DEVICE_INLINE void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* Reads past L1, for what another block of this kernel wrote. */
template <typename T>
DEVICE_INLINE T load_from_l2(const T *global)
{
    return __ldcg(global);
}

DEVICE_INLINE void prefetch_to_l2(const void *global)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/* Arithmetic */

/* Within 2 ulp, exact at 0 and -inf; subnormal results are 0. */
DEVICE_INLINE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Within 2 ulp, for a divisor below 2^126. */
DEVICE_INLINE float fast_divide(float dividend, float divisor)
{
    return __fdividef(dividend, divisor);
}

template <sluice_dtype TYPE>
DEVICE_INLINE uint32_t pack_pair(float first, float second)
{
    uint32_t pair;
    if constexpr (TYPE == SLUICE_BF16)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

template <sluice_dtype TYPE>
DEVICE_INLINE float2 unpack_pair(uint32_t pair)
{
    if constexpr (TYPE == SLUICE_BF16)
        return make_float2(__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000));
    else
        return make_float2(__half2float(__ushort_as_half(pair & 0xffff)),
                           __half2float(__ushort_as_half(pair >> 16)));
}

/* Both values times one bf16. Rounds to nearest even, and keeps subnormals. */
DEVICE_INLINE uint32_t scale_bf16_pair(uint32_t pair, uint16_t factor)
{
    uint32_t factors;
    asm("mov.b32 %0, {%1, %1};" : "=r"(factors) : "h"(factor));
#if __CUDA_ARCH__ >= 900
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
#else
    constexpr uint32_t MINUS_ZEROS = 0x80008000;
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(MINUS_ZEROS));
#endif
    return pair;
}
