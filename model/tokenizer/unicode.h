/* Unicode as the tokenizers library sees it. That library normalizes by Unicode 9 and matches
 * patterns by Unicode 16, whatever the system's libraries know. Text must be valid UTF-8. */
#pragma once

#include <stdint.h>
#include <utf8proc.h>

#include "base/buffer.h"

/* NFC makes a text at most this many times shorter, in bytes. */
enum { NFC_SHRINK_MAX = 4 };

/* Returns the character at `*offset` and steps past it, or returns -1 if the bytes are invalid. */
static inline int32_t unicode_next(struct text text, size_t *offset)
{
    const uint8_t *bytes = (const uint8_t *)text.data + *offset;
    int32_t code = bytes[0];
    ptrdiff_t length = code < 0x80 ? 1 : utf8proc_iterate(bytes, text.length - *offset, &code);
    *offset += MAX(length, 1);
    return code;
}

/* The offset of the first character from `offset` on that is not white space. */
size_t unicode_skip_spaces(struct text text, size_t offset);
struct text unicode_trim_end(struct text text);

/* Appends the text in Normalization Form C, or sets `out->failed`. */
void unicode_nfc(struct text text, struct buffer *out);

/* Returns the text with each character that PCRE2 may be too old to know replaced by an old one of
 * the same category and length: `text.data` if there is none, else the bytes of `copy`, which must
 * be empty. NULL when memory runs out. */
const char *unicode_with_stand_ins(struct text text, struct buffer *copy);
