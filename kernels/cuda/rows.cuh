/* The callers' strided rows, one element at a time: any type, stride and alignment. */
#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/dtype.h"

DEVICE_INLINE uint16_t narrow_to(sluice_dtype dtype, float value)
{
    return dtype == SLUICE_BF16 ? pack_pair<SLUICE_BF16>(value, 0)
                                : pack_pair<SLUICE_FP16>(value, 0);
}

/* `index` counts from rows_index(). */
DEVICE_INLINE float rows_load(const sluice_rows &rows, size_t index)
{
    if (rows.dtype == SLUICE_FP32) return static_cast<const float *>(rows.data)[index];
    uint16_t bits = static_cast<const uint16_t *>(rows.data)[index];
    return rows.dtype == SLUICE_BF16 ? unpack_pair<SLUICE_BF16>(bits).x
                                     : unpack_pair<SLUICE_FP16>(bits).x;
}

DEVICE_INLINE void rows_store(const sluice_rows &rows, size_t index, float value)
{
    if (rows.dtype == SLUICE_FP32)
        static_cast<float *>(rows.data)[index] = value;
    else
        static_cast<uint16_t *>(rows.data)[index] = narrow_to(rows.dtype, value);
}

/* Whether every head of 16-bit rows starts on a multiple of `elements`, a power of two. */
DEVICE_INLINE bool rows_are_aligned(const sluice_rows &rows, uint32_t elements)
{
    return ((uintptr_t)rows.data / 2 | rows.row_stride | rows.head_stride) % elements == 0;
}
