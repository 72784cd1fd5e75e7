#include "client/secrets.h"

/* The list has a NUL after each item. */
static void add_item(struct buffer *secrets, struct text value, const char *escaped)
{
    if (value.length == 0) return;
    for (size_t i = 0; i < value.length; i++) {
        if (strchr(escaped, value.data[i])) buffer_append(secrets, "\\", 1);
        buffer_append(secrets, &value.data[i], 1);
    }
    buffer_append(secrets, "", 1);
}

void secrets_add(struct buffer *secrets, struct text value)
{
    /* As it is, and as JSON's writers spell it. */
    static const char *const ESCAPED[] = {"", "\"\\", "\"\\/"};
    while (value.length > 0 && value.data[value.length - 1] == ' ')
        value.length--;
    const char *space = memrchr(value.data, ' ', value.length); /* as in "Bearer TOKEN" */
    for (size_t i = 0; i < COUNT_OF(ESCAPED); i++) {
        add_item(secrets, value, ESCAPED[i]);
        if (!space) continue;
        size_t length = (size_t)(value.data + value.length - space) - 1;
        add_item(secrets, (struct text){space + 1, length}, ESCAPED[i]);
    }
}

void secrets_mask(struct text secrets, struct text words, struct buffer *out)
{
    size_t start = out->length;
    buffer_append_text(out, words);
    if (out->failed) return;
    for (size_t at = 0; at < secrets.length;) {
        struct text secret = text_of(secrets.data + at);
        const char *found = words.data, *end = words.data + words.length;
        for (; (found = memmem(found, (size_t)(end - found), secret.data, secret.length)); found++)
            memset(out->data + start + (found - words.data), '*', secret.length);
        at += secret.length + 1;
    }
}
