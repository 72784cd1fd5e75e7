/* A borrowed run of bytes. It carries its length, because users' text may hold NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct text {
    const char *data;
    size_t length;
};

static inline struct text text_of(const char *string)
{
    struct text text = {string, strlen(string)};
    return text;
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_starts_with(struct text text, struct text start)
{
    struct text front = {text.data, start.length};
    return text.length >= start.length && text_equal(front, start);
}

/* Makes `string` safe to print as one line on a terminal or in a log. */
static inline void text_mask_controls(char *string)
{
    for (; *string; string++)
        if ((unsigned char)*string < ' ' || *string == 0x7f) *string = '?';
}
