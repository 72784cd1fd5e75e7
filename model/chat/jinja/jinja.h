/* The part of Jinja that chat templates use, set up as transformers sets it up. It knows nothing of
 * chats or tokens. Templates and variables are both untrusted: depth, time and memory are bounded.
 */
#pragma once

#include <jansson.h>
#include <time.h>

#include "base/error.h"
#include "base/marked_text.h"

/* Any number of threads may render it at once. */
struct jinja_template;

/* Copies `source`. A statement, filter, test, method or function that is not supported is an error
 * that names it and its line. */
struct jinja_template *jinja_compile(struct text source, struct error *error);
void jinja_free(struct jinja_template *template);

struct jinja_input {
    const json_t *variables; /* an object */
    /* Every string and key in `variables` is quoted, and so is what the template derives from it,
     * but for the string values in this array, which are recognised by their address. Its numbers
     * and its lists' and dicts' punctuation are quoted too. May be NULL. */
    const json_t *own_strings;
    time_t now;       /* for strftime_now() */
    size_t max_bytes; /* of the result */
};

enum jinja_result {
    JINJA_OK,
    JINJA_FAILED,   /* the template raised an exception, did something invalid, or hit a bound */
    JINJA_TOO_LONG, /* past `max_bytes` */
    JINJA_NO_MEMORY,
};

/* Appends to `out`. Any result but JINJA_OK sets `error`. */
MUST_USE enum jinja_result jinja_render(const struct jinja_template *template,
                                        const struct jinja_input *input, struct marked_text *out,
                                        struct error *error);
