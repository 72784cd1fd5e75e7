#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"

enum { FIRST_CAPACITY = 64 };

void *buffer_extend(struct buffer *buffer, size_t count)
{
    if (count > SIZE_MAX / 4 - buffer->length) buffer->failed = true;
    if (buffer->failed) return NULL;
    size_t length = buffer->length + count;
    if (length > buffer->capacity || !buffer->data) {
        size_t capacity = MAX(MAX(length, buffer->capacity * 2), FIRST_CAPACITY);
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *added = buffer->data + buffer->length;
    buffer->length = length;
    return added;
}

void buffer_append(struct buffer *buffer, const void *data, size_t count)
{
    void *added = count ? buffer_extend(buffer, count) : NULL;
    if (added) memcpy(added, data, count);
}

void buffer_append_text(struct buffer *buffer, struct text text)
{
    buffer_append(buffer, text.data, text.length);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *added = buffer_extend(buffer, size);
    if (!added) return;
    va_start(arguments, format);
    vsnprintf(added, size, format, arguments);
    va_end(arguments);
    buffer->length--;
}

void buffer_remove_front(struct buffer *buffer, size_t count)
{
    CHECK(count <= buffer->length);
    buffer->length -= count;
    if (count) memmove(buffer->data, buffer->data + count, buffer->length);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
