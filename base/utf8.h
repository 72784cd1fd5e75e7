/* Turns bytes that arrive in pieces into valid UTF-8. Each maximal ill-formed part becomes one
 * U+FFFD, as in the tokenizers package, so the result does not depend on where the pieces are cut.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

static inline bool utf8_is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

static inline struct text utf8_without_byte_order_mark(struct text text)
{
    struct text mark = text_of("\xef\xbb\xbf");
    if (!text_starts_with(text, mark)) return text;
    return (struct text){text.data + mark.length, text.length - mark.length};
}

/* A zeroed one is ready. */
struct utf8_decoder {
    uint8_t bytes[4]; /* the start of a character */
    uint8_t count;
};

/* Appends the characters that `bytes` complete. */
void utf8_decode(struct utf8_decoder *decoder, struct text bytes, struct buffer *out);
/* Appends U+FFFD if a character was left unfinished. */
void utf8_finish(struct utf8_decoder *decoder, struct buffer *out);
/* Both at once, for bytes that are all there. */
void utf8_append_repaired(struct buffer *out, struct text bytes);

bool utf8_is_valid(struct text bytes);
/* `text` must be valid. */
size_t utf8_count_characters(struct text text);
