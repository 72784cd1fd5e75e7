/* The parts of harmony's developer message that are made from JSON schemas. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* Appends the section that declares a conversation's `tools`, as types in the manner of TypeScript.
 * Fails if a schema is nested too deeply. Running out of memory sets `out->failed`. What
 * comes after `max_bytes` is not whole. */
MUST_USE bool harmony_write_tools(const json_t *tools, size_t max_bytes, struct buffer *out,
                                  struct error *error);

/* Appends the section for a conversation's `answer_format`. */
void harmony_write_answer_format(const json_t *format, struct buffer *out);
