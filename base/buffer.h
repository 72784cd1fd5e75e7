/* A growable run of bytes; a zeroed one is empty. When memory runs out `failed` is set and later
 * appends do nothing, so a writer checks once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"
#include "base/text.h"

struct buffer {
    char *data; /* from malloc, so aligned for any type */
    size_t length, capacity;
    bool failed;
};

/* Makes the buffer `count` bytes longer and returns the first of them, or NULL. */
void *buffer_extend(struct buffer *buffer, size_t count);
void buffer_append(struct buffer *buffer, const void *data, size_t count);
void buffer_append_text(struct buffer *buffer, struct text text);
/* Leaves a NUL after the last byte, so that `data` can serve as a C string. */
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_remove_front(struct buffer *buffer, size_t count);
/* Frees the bytes and leaves an empty buffer. */
void buffer_free(struct buffer *buffer);

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){buffer->data ? buffer->data : "", buffer->length};
}
