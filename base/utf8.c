#include "base/utf8.h"

/* 0 if no character starts with `first`. */
static unsigned character_bytes(uint8_t first)
{
    if (first < 0x80) return 1;
    if (first < 0xc2 || first > 0xf4) return 0;
    return first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
}

/* Table 3-7 of the Unicode Standard: no overlong form, no surrogate, nothing past U+10FFFF. */
static bool may_follow(uint8_t first, unsigned index, uint8_t byte)
{
    if (!utf8_is_continuation(byte)) return false;
    return index > 1 || !((first == 0xe0 && byte < 0xa0) || (first == 0xed && byte > 0x9f) ||
                          (first == 0xf0 && byte < 0x90) || (first == 0xf4 && byte > 0x8f));
}

void utf8_finish(struct utf8_decoder *decoder, struct buffer *out)
{
    if (decoder->count > 0) buffer_append_text(out, text_of(UTF8_REPLACEMENT));
    decoder->count = 0;
}

void utf8_decode(struct utf8_decoder *decoder, struct text bytes, struct buffer *out)
{
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = bytes.data[i];
        if (decoder->count > 0 && !may_follow(decoder->bytes[0], decoder->count, byte))
            utf8_finish(decoder, out);
        decoder->bytes[decoder->count++] = byte;
        unsigned wanted = character_bytes(decoder->bytes[0]);
        if (wanted == 0) {
            utf8_finish(decoder, out);
        } else if (decoder->count == wanted) {
            buffer_append(out, decoder->bytes, wanted);
            decoder->count = 0;
        }
    }
}

void utf8_append_repaired(struct buffer *out, struct text bytes)
{
    struct utf8_decoder decoder = {0};
    utf8_decode(&decoder, bytes, out);
    utf8_finish(&decoder, out);
}

bool utf8_is_valid(struct text bytes)
{
    for (size_t start = 0; start < bytes.length;) {
        unsigned length = character_bytes(bytes.data[start]);
        if (length == 0 || length > bytes.length - start) return false;
        for (unsigned i = 1; i < length; i++)
            if (!may_follow(bytes.data[start], i, bytes.data[start + i])) return false;
        start += length;
    }
    return true;
}

size_t utf8_count_characters(struct text text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += !utf8_is_continuation(text.data[i]);
    return count;
}
