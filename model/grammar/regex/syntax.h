/* The syntax tree of a regular expression, in the part of ECMAScript that Python reads alike. */
#pragma once

#include "base/error.h"
#include "model/grammar/char_dfa.h"
#include "model/grammar/interner.h"

enum syntax_kind {
    SYNTAX_CHARACTER, /* one that is in ranges[span.low] to ranges[span.high - 1] */
    SYNTAX_SEQUENCE,
    SYNTAX_CHOICE,
    SYNTAX_REPEAT, /* from span.low to span.high times, which may be REPEAT_FOREVER */
    SYNTAX_START,
    SYNTAX_END,
    SYNTAX_END_OR_LAST_NEWLINE, /* Python's "$" */
    SYNTAX_AHEAD,
    SYNTAX_NOT_AHEAD,
};

#define REPEAT_FOREVER UINT32_MAX

struct syntax {
    enum syntax_kind kind;
    uint32_t last_child, previous_sibling; /* or NO_ID */
    struct range span;
};

/* Appends to `nodes` (struct syntax) and `ranges` (struct range), and returns the root. Where the
 * two languages differ, the tree matches only what both do. Returns NO_ID with an error on syntax
 * that is wrong or not supported, and when the work fails. `pattern` is valid UTF-8. */
uint32_t regex_parse(struct text pattern, struct buffer *nodes, struct buffer *ranges,
                     struct work *work, struct error *error);
