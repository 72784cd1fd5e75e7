/* An allowance of time and memory, in steps of a few nanoseconds or a few bytes. Once it is spent,
 * or memory runs out, every call here fails. So code may carry on with harmless values, as long as
 * its loops end, and check once. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/buffer.h"

enum { BYTES_PER_STEP = 4 };

/* For a buffer that holds an array. */
#define ELEMENTS(type, buffer) ((type *)(buffer).data)
#define ELEMENT_COUNT(type, buffer) ((uint32_t)((buffer).length / sizeof(type)))

struct work {
    int64_t steps_left;
    bool lacks_memory;
};

static inline bool work_failed(const struct work *work)
{
    return work->steps_left < 0 || work->lacks_memory;
}

static inline bool work_spend(struct work *work, size_t steps)
{
    work->steps_left -= (int64_t)steps;
    return !work_failed(work);
}

static inline void *work_extend(struct work *work, struct buffer *buffer, size_t size)
{
    if (!work_spend(work, size / BYTES_PER_STEP)) return NULL;
    if (size < buffer->capacity - buffer->length) {
        buffer->length += size;
        return buffer->data + buffer->length - size;
    }
    void *added = buffer_extend(buffer, size);
    if (!added) work->lacks_memory = true;
    return added;
}

static inline bool work_append(struct work *work, struct buffer *buffer, const void *data,
                               size_t size)
{
    void *added = work_extend(work, buffer, size);
    if (added && size) memcpy(added, data, size);
    return added != NULL;
}

static inline bool work_append_id(struct work *work, struct buffer *buffer, uint32_t id)
{
    return work_append(work, buffer, &id, sizeof id);
}

/* Zeroed, and the caller's to free. */
static inline void *work_allocate(struct work *work, size_t count, size_t size)
{
    if (!work_spend(work, count * size / BYTES_PER_STEP)) return NULL;
    void *memory = calloc(MAX(count, 1), size);
    if (!memory) work->lacks_memory = true;
    return memory;
}
