/* Writes JSON straight into a buffer: building a tree for each streamed token costs too much. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Punctuation and keys, as they are. */
static inline void write_json(struct buffer *out, const char *json)
{
    buffer_append_text(out, text_of(json));
}

/* Bytes that are not UTF-8 become U+FFFD. */
void write_json_string(struct buffer *out, struct text text);
/* The same without the quotes, for a string that is written in pieces. */
void write_json_characters(struct buffer *out, struct text text);
void write_json_count(struct buffer *out, uint64_t count);
void write_json_ids(struct buffer *out, const uint32_t *ids, size_t count);
/* With enough digits to give the same float back. JSON has no -inf, so that is -9999 as in vLLM. */
void write_json_logprob(struct buffer *out, float logprob);
