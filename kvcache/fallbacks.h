/* A prefix is evicted from its end, and its last window first. So a long sequence also holds the
 * windows at a few earlier points, its fallbacks, which lie twice as far apart at each level.
 * Points and lengths are in blocks. */
#pragma once

#include "kvcache/footprint.h"

enum {
    FALLBACK_LEVELS = 12,
    FALLBACK_STRIDE_PER_PAGE = 4, /* of a window, so that they take a small share of the pages */
    FALLBACK_FIRST_STRIDES = 4,   /* a shorter sequence is quick to compute again */
};

/* 0 unless there are both kinds of table. */
static inline uint32_t kv_pages_per_fallback(const struct kv_layout *layout)
{
    if (layout->full_table_count == 0) return 0;
    return (kv_window_span(layout) - 1) * kv_window_tables(layout);
}

static inline uint64_t kv_fallback_stride(const struct kv_layout *layout)
{
    return (uint64_t)FALLBACK_STRIDE_PER_PAGE * kv_pages_per_fallback(layout);
}

static inline bool kv_has_fallbacks(const struct kv_layout *layout, uint32_t length)
{
    uint64_t stride = kv_fallback_stride(layout);
    return stride > 0 && length >= FALLBACK_FIRST_STRIDES * stride;
}

/* The last odd multiple of the level's stride, or 0 if the level has no point yet. */
static inline uint32_t kv_fallback_point(const struct kv_layout *layout, uint32_t length,
                                         uint32_t level)
{
    uint64_t stride = kv_fallback_stride(layout) << level;
    if (stride == 0 || length < stride) return 0;
    uint32_t point = length - (uint32_t)((length - stride) % (2 * stride));
    return kv_has_fallbacks(layout, point) ? point : 0;
}

/* The pages of those fallbacks of a sequence of `length` that lie beyond `start`. */
static inline uint32_t kv_fallback_footprint(const struct kv_layout *layout, uint32_t start,
                                             uint32_t length)
{
    if (start >= length || !kv_has_fallbacks(layout, length)) return 0;
    uint32_t count = 0;
    for (uint32_t level = 0; level < FALLBACK_LEVELS; level++)
        count += kv_fallback_point(layout, length, level) > start;
    return count * kv_pages_per_fallback(layout);
}
