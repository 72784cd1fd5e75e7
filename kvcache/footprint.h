/* How many pages a sequence needs under a layout. */
#pragma once

#include "kernels/shape.h"
#include "sluice/attention.h"

static inline uint32_t kv_pages_for(uint32_t token_count)
{
    return DIVIDE_UP(token_count, SLUICE_PAGE_TOKENS);
}

static inline uint32_t kv_window_tables(const struct kv_layout *layout)
{
    return layout->table_count - layout->full_table_count;
}

struct table_range {
    uint32_t first, count;
};

static inline struct table_range kv_tables_of(const struct kv_layout *layout, enum layer_kind kind)
{
    return kind == LAYER_FULL
               ? (struct table_range){0, layout->full_table_count}
               : (struct table_range){layout->full_table_count, kv_window_tables(layout)};
}

/* The entries of a window table that the rows of one page read, their own included. */
static inline uint32_t kv_window_span(const struct kv_layout *layout)
{
    return kv_pages_for(layout->window + SLUICE_PAGE_TOKENS - 1);
}

/* The first of them, for the rows of entry `index`. */
static inline uint32_t kv_window_start(const struct kv_layout *layout, uint32_t index)
{
    if (kv_window_tables(layout) == 0 || index < kv_window_span(layout)) return 0;
    return index + 1 - kv_window_span(layout);
}

/* The pages that suffice to compute `token_count` positions, if no step crosses a page's end. */
static inline uint64_t kv_footprint(const struct kv_layout *layout, uint32_t token_count)
{
    uint64_t entries = kv_pages_for(token_count);
    return entries * layout->full_table_count +
           MIN(entries, kv_window_span(layout)) * kv_window_tables(layout);
}

/* The most positions whose footprint is within `page_count`; UINT32_MAX if any number's is. */
static inline uint32_t kv_longest_context(const struct kv_layout *layout, uint32_t page_count)
{
    uint64_t entries = page_count / layout->table_count;
    if (entries >= kv_window_span(layout)) {
        if (layout->full_table_count == 0) return UINT32_MAX;
        entries = page_count - kv_window_span(layout) * kv_window_tables(layout);
    }
    return (uint32_t)MIN(entries * SLUICE_PAGE_TOKENS, UINT32_MAX);
}
