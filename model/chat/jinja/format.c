#include <ctype.h>

#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/print.h"

/* Appends the format from `*offset` up to one of the two signs, and says whether it met one. */
static bool copy_to_sign(struct job *job, struct value *out, struct value format, size_t *offset,
                         const char signs[2])
{
    size_t start = *offset, end = start;
    while (end < format.length && format.bytes[end] != signs[0] && format.bytes[end] != signs[1])
        end++;
    job_spend(job, 1 + (end - start) / 4);
    string_append(job, out, string_part(format, start, end));
    *offset = end;
    return end < format.length;
}

static struct value argument_at(struct job *job, struct value arguments, size_t index)
{
    if (index >= arguments.length) job_fail(job, "a format has too few arguments");
    return list_item(arguments, index);
}

static void convert(struct job *job, struct value *out, int letter, struct value argument)
{
    if (letter == 'd') {
        value_expect(job, argument, KINDS_WHOLE, "use %d for");
        argument.kind = KIND_INTEGER;
    }
    if (letter == 's')
        string_append(job, out, value_to_string(job, argument));
    else if (letter == 'r' || letter == 'd')
        value_append_repr(job, out, argument);
    else
        job_fail(job, "the format '%%%c' is not supported", letter);
}

struct value format_with_percent(struct job *job, struct value format, struct value arguments)
{
    struct value out = value_literal("");
    struct value list = {.kind = KIND_TUPLE, .length = 1, .items = &arguments};
    if (arguments.kind == KIND_TUPLE) list = arguments;
    size_t used = 0;
    for (size_t offset = 0; copy_to_sign(job, &out, format, &offset, "%%"); offset += 2) {
        if (offset + 1 == format.length) job_fail(job, "a format ends in '%%'");
        if (format.bytes[offset + 1] == '%')
            string_append(job, &out, string_part(format, offset, offset + 1));
        else
            convert(job, &out, format.bytes[offset + 1], argument_at(job, list, used++));
    }
    if (used < list.length) job_fail(job, "a format has too many arguments");
    return out;
}

/* `field` is not empty. */
static struct value named_argument(struct job *job, struct value field, struct value positional,
                                   struct value keywords)
{
    if (field.length == 1 && isdigit((unsigned char)field.bytes[0]))
        return argument_at(job, positional, field.bytes[0] - '0');
    const struct value *found = dict_find(job, keywords, field);
    if (!found) job_fail(job, "the format '{%.*s}' is not supported", SHOWN(value_text(field)));
    return *found;
}

struct value format_with_braces(struct job *job, struct value format, struct value positional,
                                struct value keywords)
{
    struct value out = value_literal("");
    size_t used = 0;
    for (size_t offset = 0; copy_to_sign(job, &out, format, &offset, "{}"); offset++) {
        char brace = format.bytes[offset++];
        if (offset < format.length && format.bytes[offset] == brace) {
            string_append(job, &out, string_part(format, offset, offset + 1));
            continue;
        }
        size_t end = string_find(job, format, offset, value_literal("}"));
        if (brace == '}' || end == STRING_NOT_FOUND) job_fail(job, "a format has a single brace");
        struct value field = string_part(format, offset, end);
        convert(job, &out, 's',
                field.length == 0 ? argument_at(job, positional, used++)
                                  : named_argument(job, field, positional, keywords));
        offset = end;
    }
    return out;
}
