/* Metaspace writes spaces as a mark, usually "▁". It is both a pre-tokenizer and a decoder. */
#pragma once

#include "model/tokenizer/literal.h"

/* Which runs of text between added tokens get a mark in front, unless they start with one. */
enum prepend_scheme { PREPEND_NEVER, PREPEND_FIRST, PREPEND_ALWAYS };

struct metaspace {
    struct literal mark;
    enum prepend_scheme scheme;
};

MUST_USE bool metaspace_read(struct metaspace *metaspace, const json_t *component,
                             struct error *error);

/* Appends the marked text. `is_first` says that it starts the whole input. */
void metaspace_apply(const struct metaspace *metaspace, struct text text, bool is_first,
                     struct buffer *out);
