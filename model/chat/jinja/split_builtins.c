/* Filters and methods that cut strings into parts or lines. The parts share the string's bytes. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

/* The first or last white space character; false if there is none. */
static bool find_space(struct job *job, struct value string, enum sides side, struct span *space)
{
    struct text text = value_text(string);
    for (size_t passed = 0; passed < text.length;) {
        struct character character = side == SIDE_LEFT
                                         ? character_at(text, passed)
                                         : character_before(text, text.length - passed);
        job_spend(job, passed % 2);
        size_t start = side == SIDE_LEFT ? passed : text.length - passed - character.length;
        *space = (struct span){start, start + character.length};
        if (character_is_space(character.code)) return true;
        passed += character.length;
    }
    return false;
}

static bool find_separator(struct job *job, struct value string, struct value separator,
                           enum sides side, struct span *found)
{
    if (!value_is_given(separator)) return find_space(job, string, side, found);
    found->start = side == SIDE_LEFT ? string_find(job, string, 0, separator)
                                     : string_find_last(job, string, separator);
    found->end = found->start + separator.length;
    return found->start != STRING_NOT_FOUND;
}

/* Takes the parts off the side that the variant names. */
static struct value split(struct job *job, const struct call *call)
{
    struct value rest = call->subject, separator = call->arguments[0];
    struct value parts = value_of_kind(KIND_LIST);
    enum sides side = call->variant;
    bool is_at_spaces = !value_is_given(separator);
    if (!is_at_spaces && value_expect(job, separator, KIND_STRING, "split at").length == 0)
        job_fail(job, "cannot split at an empty string");
    for (int64_t cuts_left = value_integer_or(job, call->arguments[1], -1);;
         cuts_left -= cuts_left > 0) {
        if (is_at_spaces) rest = string_strip_space(job, rest, side);
        struct span cut;
        if (cuts_left == 0 || !find_separator(job, rest, separator, side, &cut)) break;
        struct value before = string_part(rest, 0, cut.start);
        struct value after = string_part(rest, cut.end, rest.length);
        list_append(job, &parts, side == SIDE_LEFT ? before : after);
        rest = side == SIDE_LEFT ? after : before;
    }
    if (!is_at_spaces || rest.length > 0) list_append(job, &parts, rest);
    parts.is_reversed = side == SIDE_RIGHT;
    return parts;
}

static bool breaks_line(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

/* Where the line that begins at `start` has its break. That is empty at the end of the string. */
static struct span find_line_break(struct job *job, struct value string, size_t start)
{
    struct span found = {string.length, string.length};
    for (size_t offset = start; offset < found.start;) {
        struct character character = character_at(value_text(string), offset);
        if (breaks_line(character.code)) found = (struct span){offset, offset + character.length};
        offset += character.length;
    }
    job_spend(job, 1 + (found.end - start) / 2);
    if (found.end < string.length && memcmp(string.bytes + found.start, "\r\n", 2) == 0)
        found.end++;
    return found;
}

static struct value split_lines(struct job *job, const struct call *call)
{
    struct value lines = value_of_kind(KIND_LIST);
    for (size_t start = 0; start < call->subject.length;) {
        struct span line_break = find_line_break(job, call->subject, start);
        size_t end = value_is_true(call->arguments[0]) ? line_break.end : line_break.start;
        list_append(job, &lines, string_part(call->subject, start, end));
        start = line_break.end;
    }
    return lines;
}

/* Every line break becomes a newline, with the mark that it had. */
static struct value indent(struct job *job, const struct call *call)
{
    enum { DEFAULT_WIDTH = 4 };
    struct value margin = call->arguments[0];
    if (margin.kind != KIND_STRING)
        margin = value_calculate(job, OPERATION_MULTIPLY, value_literal(" "),
                                 value_integer(value_integer_or(job, margin, DEFAULT_WIDTH)));
    bool indents_first = value_is_true(call->arguments[1]);
    bool indents_blank = value_is_true(call->arguments[2]);
    struct value string = value_expect(job, call->subject, KIND_STRING, "indent");
    string_append(job, &string, value_literal("\n")); /* as Jinja does, so a last "\r" is lost */
    struct value result = string_part(string, 0, 0);
    for (size_t start = 0; start < string.length;) {
        struct span line_break = find_line_break(job, string, start);
        if (start == 0 ? indents_first : indents_blank || line_break.start > start)
            string_append(job, &result, margin);
        string_append(job, &result, string_part(string, start, line_break.start));
        if (line_break.end < string.length)
            string_write(job, &result, text_of("\n"),
                         string_is_quoted_at(string, line_break.start));
        start = line_break.end;
    }
    return result;
}

const struct builtin jinja_split_filters[] = {
    {"indent", indent, .parameters = {"width", "first", "blank"}},
    {0},
};

const struct builtin jinja_split_methods[] = {
    {"split", split, {"sep", "maxsplit"}, .variant = SIDE_LEFT, .kinds = KIND_STRING},
    {"rsplit", split, {"sep", "maxsplit"}, .variant = SIDE_RIGHT, .kinds = KIND_STRING},
    {"splitlines", split_lines, {"keepends"}, .kinds = KIND_STRING},
    {0},
};
