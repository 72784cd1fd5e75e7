#include "server/api/json_writer.h"

#include <float.h>
#include <math.h>

#include "base/json_print.h"
#include "base/json_text.h"
#include "base/utf8.h"

#define LOGPROB_OF_IMPOSSIBLE (-9999.0)

static void write_valid_string(struct buffer *out, struct text text)
{
    json_t *string = json_of_text(text);
    if (string) json_print(out, string, 0);
    out->failed |= !string;
    json_decref(string);
}

void write_json_string(struct buffer *out, struct text text)
{
    if (utf8_is_valid(text)) {
        write_valid_string(out, text);
        return;
    }
    struct buffer valid = {0};
    utf8_append_repaired(&valid, text);
    write_valid_string(out, buffer_text(&valid));
    out->failed |= valid.failed;
    buffer_free(&valid);
}

void write_json_characters(struct buffer *out, struct text text)
{
    if (text.length == 0) return;
    size_t start = out->length;
    write_json_string(out, text);
    if (out->failed) return;
    out->length -= 2;
    memmove(out->data + start, out->data + start + 1, out->length - start);
}

void write_json_count(struct buffer *out, uint64_t count)
{
    char digits[24];
    buffer_append(out, digits, snprintf(digits, sizeof digits, "%ju", (uintmax_t)count));
}

void write_json_ids(struct buffer *out, const uint32_t *ids, size_t count)
{
    write_json(out, "[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0) write_json(out, ",");
        write_json_count(out, ids[i]);
    }
    write_json(out, "]");
}

void write_json_logprob(struct buffer *out, float logprob)
{
    char digits[32];
    double value = isfinite(logprob) ? logprob : LOGPROB_OF_IMPOSSIBLE;
    buffer_append(out, digits, snprintf(digits, sizeof digits, "%.*g", FLT_DECIMAL_DIG, value));
}

void write_json_value(struct buffer *out, const json_t *value)
{
    json_print(out, value, JSON_COMPACT);
}

json_t *json_spelled(const json_t *value)
{
    struct buffer text = {0};
    write_json_value(&text, value);
    json_t *string = text.failed ? NULL : json_of_text(buffer_text(&text));
    buffer_free(&text);
    return string;
}
