/* What nvcc adds to C++, as far as the kernels use it. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "kernels/dtype.h"

/* The names are CUDA's. NOLINTBEGIN(bugprone-reserved-identifier) */
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

inline uint32_t __float_as_uint(float value)
{
    return float_bits(value);
}

inline float __uint_as_float(uint32_t bits)
{
    return float_from_bits(bits);
}

inline int __ffs(uint32_t bits)
{
    return __builtin_ffs((int)bits);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct dim3 {
    uint32_t x, y, z;

    constexpr dim3(uint32_t width = 1, uint32_t height = 1, uint32_t depth = 1)
        : x(width), y(height), z(depth)
    {
    }
};

/* The emulator sets them for the thread that runs. */
inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

/* UBSan reports an access to one of these that the GPU would find misaligned. */
template <typename T>
struct alignas(2 * sizeof(T)) vector_of_2 {
    T x, y;
};

template <typename T>
struct alignas(4 * sizeof(T)) vector_of_4 {
    T x, y, z, w;
};

using float2 = vector_of_2<float>;
using float4 = vector_of_4<float>;
using uint2 = vector_of_2<uint32_t>;
using uint4 = vector_of_4<uint32_t>;

inline float2 make_float2(float x, float y)
{
    return {x, y};
}

template <typename T>
T min(T a, T b)
{
    return b < a ? b : a;
}

template <typename T>
T max(T a, T b)
{
    return a < b ? b : a;
}

inline float rsqrtf(float x)
{
    return 1 / sqrtf(x);
}
