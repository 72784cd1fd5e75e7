#include "model/chat/jinja/characters.h"

#include <utf8proc.h>

#include "base/utf8.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

struct character character_at(struct text text, size_t offset)
{
    const uint8_t *bytes = (const uint8_t *)text.data + offset;
    if (bytes[0] < 0x80) return (struct character){bytes[0], 1};
    int32_t code;
    utf8proc_ssize_t length = utf8proc_iterate(bytes, text.length - offset, &code);
    if (length <= 0) return (struct character){REPLACEMENT_CHARACTER, 1};
    return (struct character){code, length};
}

struct character character_before(struct text text, size_t offset)
{
    size_t start = offset - 1;
    while (start > 0 && offset - start < 4 && utf8_is_continuation(text.data[start]))
        start--;
    return character_at((struct text){text.data, offset}, start);
}

struct text character_encode(int32_t code, char bytes[4])
{
    return (struct text){bytes, utf8proc_encode_char(code, (uint8_t *)bytes)};
}

bool character_is_space(int32_t code)
{
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
    utf8proc_category_t category = utf8proc_category(code);
    return code == 0x85 || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

struct text characters_strip_space(struct text text, enum sides sides)
{
    while ((sides & SIDE_LEFT) && text.length > 0) {
        struct character first = character_at(text, 0);
        if (!character_is_space(first.code)) break;
        text.data += first.length;
        text.length -= first.length;
    }
    while ((sides & SIDE_RIGHT) && text.length > 0) {
        struct character last = character_before(text, text.length);
        if (!character_is_space(last.code)) break;
        text.length -= last.length;
    }
    return text;
}
