/* Values as text. A string's bytes keep their marks. Numbers, brackets and commas are quoted if the
 * value that they spell is. */
#pragma once

#include "model/chat/jinja/value.h"

/* print.c: Python's str(). What Python prints as an address fails the job. */
struct value value_to_string(struct job *job, struct value value);
/* Appends Python's repr(). */
void value_append_repr(struct job *job, struct value *string, struct value value);

/* format.c: `format % arguments`, for %s, %r, %d and %%. */
struct value format_with_percent(struct job *job, struct value format, struct value arguments);
/* `format.format(*positional, **keywords)`, for {}, {0} and {name}. */
struct value format_with_braces(struct job *job, struct value format, struct value positional,
                                struct value keywords);
