/* Conversions between float and the storage types, on the host. They round to nearest even. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"
#include "sluice/attention.h"

SHARED_INLINE size_t dtype_bytes(enum sluice_dtype dtype)
{
    return dtype == SLUICE_FP32 ? 4 : 2;
}

/* The index of the first element of a head, for dtype_load() and dtype_store(). */
SHARED_INLINE size_t rows_index(const struct sluice_rows *rows, size_t row, size_t head)
{
    return row * rows->row_stride + head * rows->head_stride;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bf16_to_float(uint16_t bits)
{
    return float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t bf16_from_float(float value)
{
    /* NaN is told by its bits, which lets the compiler vectorise a loop over this. */
    uint32_t bits = float_bits(value), rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)((int32_t)(bits & INT32_MAX) > 0x7f800000 ? 0x7fc0 : rounded);
}

static inline float fp16_to_float(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fffu;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224u : 112u) << 23);
    return float_from_bits(sign | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t fp16_from_float(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000, magnitude = float_bits(value) & 0x7fffffff;
    if (value != value) return 0x7e00;
    if (fabsf(value) >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    /* Next to 0.5 floats are spaced as fp16's subnormals are, so the addition rounds for us. */
    if (fabsf(value) < 0x1p-14f)
        return (uint16_t)(sign | (float_bits(fabsf(value) + 0.5f) - float_bits(0.5f)));
    return (uint16_t)(sign | (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

/* `data` may have any alignment. */
static inline float dtype_load(const void *data, enum sluice_dtype dtype, size_t index)
{
    const char *element = (const char *)data + index * dtype_bytes(dtype);
    if (dtype == SLUICE_FP32) {
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    uint16_t bits;
    memcpy(&bits, element, sizeof bits);
    return dtype == SLUICE_BF16 ? bf16_to_float(bits) : fp16_to_float(bits);
}

static inline void dtype_store(void *data, enum sluice_dtype dtype, size_t index, float value)
{
    if (dtype == SLUICE_FP32)
        ((float *)data)[index] = value;
    else if (dtype == SLUICE_BF16)
        ((uint16_t *)data)[index] = bf16_from_float(value);
    else
        ((uint16_t *)data)[index] = fp16_from_float(value);
}

static inline float dtype_round(enum sluice_dtype dtype, float value)
{
    if (dtype == SLUICE_FP32) return value;
    return dtype == SLUICE_BF16 ? bf16_to_float(bf16_from_float(value))
                                : fp16_to_float(fp16_from_float(value));
}
