#include "base/json_parse.h"

#include <ctype.h>

#include "base/buffer.h"

enum { FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL };

/* The length of the string or the number that `text` starts with, or else 1. */
static size_t token_length(struct text text)
{
    size_t end = 1;
    if (text.data[0] == '"') {
        while (end < text.length && text.data[end] != '"')
            end += text.data[end] == '\\' ? 2 : 1;
        return MIN(end + 1, text.length);
    }
    if (text.data[0] != '-' && !isdigit((unsigned char)text.data[0])) return end;
    while (end < text.length && text.data[end] && strchr("0123456789.eE+-", text.data[end]))
        end++;
    return end;
}

static bool is_too_large(struct text token)
{
    if (token.data[0] == '"' || token.length < strlen("9223372036854775807")) return false;
    json_error_t fault;
    json_t *number = json_loadb(token.data, token.length, FLAGS, &fault);
    json_decref(number);
    return !number && json_error_code(&fault) == json_error_numeric_overflow;
}

/* jansson's own remedy makes every number a real, and a prompt would then show 1 as 1.0. */
json_t *json_parse(struct text text, json_error_t *fault)
{
    json_t *root = json_loadb(text.data, text.length, FLAGS, fault);
    if (root || json_error_code(fault) != json_error_numeric_overflow) return root;
    struct buffer widened = {0};
    for (size_t at = 0, length; at < text.length; at += length) {
        length = token_length((struct text){text.data + at, text.length - at});
        buffer_append(&widened, text.data + at, length);
        if (is_too_large((struct text){text.data + at, length}))
            buffer_append_text(&widened, text_of("e0"));
    }
    if (!widened.failed) root = json_loadb(widened.data, widened.length, FLAGS, fault);
    buffer_free(&widened);
    return root;
}

json_t *json_parse_first(struct text text, json_error_t *fault)
{
    size_t flags = FLAGS | JSON_DISABLE_EOF_CHECK;
    json_t *value = json_loadb(text.data, text.length, flags, fault);
    if (value || json_error_code(fault) != json_error_numeric_overflow) return value;
    /* Only to find its end: widening all that follows each value would take quadratic time. */
    value = json_loadb(text.data, text.length, flags | JSON_DECODE_INT_AS_REAL, fault);
    if (!value) return NULL;
    json_decref(value);
    return json_parse((struct text){text.data, (size_t)fault->position}, &(json_error_t){0});
}
