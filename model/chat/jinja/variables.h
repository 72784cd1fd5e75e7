/* Turns the JSON of a rendering into values. They borrow its strings. */
#pragma once

#include "model/chat/jinja/syntax.h"

struct variables {
    struct value *globals;              /* one for each of the template's symbols */
    uint64_t value_count, string_bytes; /* of the JSON that the template names */
};

struct variables variables_import(struct job *job, const struct jinja_template *template,
                                  const struct jinja_input *input);
