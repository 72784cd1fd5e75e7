#include "model/chat/jinja/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"

enum { NUMBER_BYTES = 48, INTEGER_STEPS = 4, FLOAT_STEPS = 64 };
/* Between these powers of ten Python writes no exponent. */
enum { PLAIN_EXPONENT_MIN = -4, PLAIN_EXPONENT_MAX = 15 };

/* Writes "d.ddde+xx" with enough digits to read back as `magnitude`, and only zeros beyond. */
static void write_shortest(double magnitude, char out[NUMBER_BYTES])
{
    for (int digits = magnitude < DBL_MIN ? 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(out, NUMBER_BYTES, "%#.*e", digits - 1, magnitude);
        if (strtod(out, NULL) == magnitude) return;
        /* Just above a power of two the doubles are wider apart, so the next decimal may do. */
        if (digits == 1 || out[digits] == '9') continue;
        out[digits]++;
        if (strtod(out, NULL) == magnitude) return;
    }
}

static void write_float(double real, char out[NUMBER_BYTES])
{
    const char *sign = signbit(real) ? "-" : "";
    if (!isfinite(real)) {
        snprintf(out, NUMBER_BYTES, "%s", isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char shortest[NUMBER_BYTES];
    write_shortest(fabs(real), shortest);
    int count = (int)strcspn(shortest, "e") - 1;
    int exponent = (int)strtol(shortest + count + 2, NULL, 10);
    shortest[1] = shortest[0];
    const char *digits = shortest + 1;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    if (exponent < PLAIN_EXPONENT_MIN || exponent > PLAIN_EXPONENT_MAX)
        snprintf(out, NUMBER_BYTES, "%s%c%s%.*se%+03d", sign, digits[0], count > 1 ? "." : "",
                 count - 1, digits + 1, exponent);
    else if (exponent < 0)
        snprintf(out, NUMBER_BYTES, "%s0.%.*s%.*s", sign, -exponent - 1, "000", count, digits);
    else if (count <= exponent + 1)
        snprintf(out, NUMBER_BYTES, "%.1f", real);
    else
        snprintf(out, NUMBER_BYTES, "%s%.*s.%.*s", sign, exponent + 1, digits, count - exponent - 1,
                 digits + exponent + 1);
}

static bool is_printable(int32_t code)
{
    if (code < 0x7f) return code >= ' ';
    utf8proc_category_t category = utf8proc_category(code);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

static size_t escape_between_double_quotes(int32_t code, char out[ESCAPE_BYTES_MAX])
{
    int letter = code == '\n' ? 'n' : code == '\r' ? 'r' : code == '\t' ? 't' : 0;
    if (letter || code == '\\')
        return snprintf(out, ESCAPE_BYTES_MAX, "\\%c", letter ? letter : code);
    if (is_printable(code)) return 0;
    if (code <= 0xff) return snprintf(out, ESCAPE_BYTES_MAX, "\\x%02x", code);
    if (code <= 0xffff) return snprintf(out, ESCAPE_BYTES_MAX, "\\u%04x", code);
    return snprintf(out, ESCAPE_BYTES_MAX, "\\U%08x", code);
}

static size_t escape_between_single_quotes(int32_t code, char out[ESCAPE_BYTES_MAX])
{
    if (code == '\'') return snprintf(out, ESCAPE_BYTES_MAX, "\\'");
    return escape_between_double_quotes(code, out);
}

static void append_string(struct job *job, struct value *out, struct value string)
{
    bool uses_double =
        memchr(string.bytes, '\'', string.length) && !memchr(string.bytes, '"', string.length);
    struct value quote =
        value_string(text_of(uses_double ? "\"" : "'"), string_has_quoted(job, string));
    if (string.is_markup) string_append(job, out, value_literal("Markup("));
    string_append(job, out, quote);
    string_append_escaped(job, out, string,
                          uses_double ? escape_between_double_quotes
                                      : escape_between_single_quotes);
    string_append(job, out, quote);
    if (string.is_markup) string_append(job, out, value_literal(")"));
}

static void append_items(struct job *job, struct value *out, struct value value, const char *open,
                         const char *close)
{
    string_write(job, out, text_of(open), value.is_quoted);
    for (size_t i = 0; i < value.length; i++) {
        if (i > 0) string_write(job, out, text_of(", "), value.is_quoted);
        if (value.kind == KIND_DICT) {
            value_append_repr(job, out, value.entries[i].key);
            string_write(job, out, text_of(": "), value.is_quoted);
        }
        value_append_repr(job, out,
                          value.kind == KIND_DICT ? value.entries[i].value : list_item(value, i));
    }
    string_write(job, out, text_of(close), value.is_quoted);
}

/* The result may borrow `room`. */
static struct text spell_scalar(struct job *job, struct value value, char room[NUMBER_BYTES])
{
    switch (value.kind) {
    case KIND_UNDEFINED:
        return text_of("Undefined");
    case KIND_NONE:
        return text_of("None");
    case KIND_BOOLEAN:
        return text_of(value.integer ? "True" : "False");
    case KIND_LONG_INTEGER:
        return value_text(value);
    case KIND_INTEGER:
        job_spend(job, INTEGER_STEPS);
        snprintf(room, NUMBER_BYTES, "%" PRId64, value.integer);
        return text_of(room);
    case KIND_FLOAT:
        job_spend(job, FLOAT_STEPS);
        write_float(value.real, room);
        return text_of(room);
    default:
        value_refuse(job, value, "print");
    }
}

void value_append_repr(struct job *job, struct value *string, struct value value)
{
    job_descend(job);
    if (value.kind == KIND_STRING) {
        append_string(job, string, value);
    } else if (value.kind == KIND_LIST) {
        append_items(job, string, value, "[", "]");
    } else if (value.kind == KIND_TUPLE) {
        append_items(job, string, value, "(", value.length == 1 ? ",)" : ")");
    } else if (value.kind == KIND_DICT) {
        append_items(job, string, value, "{", "}");
    } else if (value.kind == KIND_NAMESPACE) {
        append_items(job, string, value.attributes->dict, "<Namespace {", "}>");
    } else if (value.kind == KIND_VIEW) {
        string_append(job, string, value_literal(value.view_name));
        append_items(job, string, value, "([", "])");
    } else {
        char room[NUMBER_BYTES];
        string_write(job, string, spell_scalar(job, value, room), value.is_quoted);
    }
    job_ascend(job);
}

struct value value_to_string(struct job *job, struct value value)
{
    if (value.kind == KIND_STRING) return value;
    struct value string = value_literal("");
    if (value.kind != KIND_UNDEFINED) value_append_repr(job, &string, value);
    return string;
}
