/* Writes JSON straight into a buffer: building a tree for each streamed token costs too much. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"

/* Punctuation and keys, as they are. */
static inline void write_json(struct buffer *out, const char *json)
{
    buffer_append_text(out, text_of(json));
}

/* JSON that was written earlier, in a buffer of its own. */
static inline void write_spelled_json(struct buffer *out, const struct buffer *json)
{
    buffer_append_text(out, buffer_text(json));
    out->failed |= json->failed;
}

/* `items` is the inside of a list. Returns it, ready for one more. */
static inline struct buffer *next_json_item(struct buffer *items)
{
    if (items->length > 0) write_json(items, ",");
    return items;
}

/* Bytes that are not UTF-8 become U+FFFD. */
void write_json_string(struct buffer *out, struct text text);
/* The same without the quotes, for a string that is written in pieces. */
void write_json_characters(struct buffer *out, struct text text);
void write_json_count(struct buffer *out, uint64_t count);
void write_json_ids(struct buffer *out, const uint32_t *ids, size_t count);
/* With enough digits to give the same float back. JSON has no -inf, so that is -9999 as in vLLM. */
void write_json_logprob(struct buffer *out, float logprob);
/* Compact, and with the digits of json_print(). */
void write_json_value(struct buffer *out, const json_t *value);
/* The same as a new JSON string, or NULL if memory ran out. */
json_t *json_spelled(const json_t *value);
