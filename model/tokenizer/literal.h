/* The single characters that components add, replace and strip, such as " " and "▁". */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

enum { LITERAL_BYTES_MAX = 4 };

/* Valid UTF-8. A zeroed one is empty. */
struct literal {
    char data[LITERAL_BYTES_MAX];
    size_t length;
};

/* A zeroed one changes nothing. */
struct replacement {
    struct literal from, to;
};

static const struct literal LITERAL_SPACE = {" ", 1};

static inline struct text literal_text(const struct literal *literal)
{
    return (struct text){literal->data, literal->length};
}

/* Reads the component's option `key`, which must be one character. */
MUST_USE bool literal_read_character(struct literal *literal, const json_t *component,
                                     const char *key, struct error *error);

/* Reads a Replace component that puts one character in place of another. */
MUST_USE bool replacement_read(struct replacement *replacement, const json_t *component,
                               struct error *error);

/* Appends the text with every occurrence replaced. */
void replacement_apply(const struct replacement *replacement, struct text text, struct buffer *out);
