/* Filters and methods that strip, search, replace and format strings. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"
#include "model/chat/jinja/print.h"

static struct value string_argument(struct job *job, struct value argument)
{
    return value_expect(job, argument, KIND_STRING, "use as a string");
}

static struct value strip(struct job *job, const struct call *call)
{
    struct value string = call->subject;
    if (!value_is_given(call->arguments[0])) return string_strip_space(job, string, call->variant);
    struct value set = string_argument(job, call->arguments[0]);
    while ((call->variant & SIDE_LEFT) && string.length > 0) {
        size_t end = character_at(value_text(string), 0).length;
        if (string_find(job, set, 0, string_part(string, 0, end)) == STRING_NOT_FOUND) break;
        string = string_part(string, end, string.length);
    }
    while ((call->variant & SIDE_RIGHT) && string.length > 0) {
        size_t start = string.length - character_before(value_text(string), string.length).length;
        struct value last = string_part(string, start, string.length);
        if (string_find(job, set, 0, last) == STRING_NOT_FOUND) break;
        string.length = start;
    }
    return string;
}

/* The part of the subject between the optional arguments `start` and `end`. */
static struct value searched_part(struct job *job, const struct call *call)
{
    return value_slice(job, call->subject, call->arguments[1], call->arguments[2],
                       value_of_kind(KIND_NONE));
}

static bool has_affix(struct job *job, struct value string, struct value affix, enum sides side)
{
    if (string_argument(job, affix).length > string.length) return false;
    size_t start = side == SIDE_LEFT ? 0 : string.length - affix.length;
    return value_equals(job, string_part(string, start, start + affix.length), affix);
}

static struct value test_affix(struct job *job, const struct call *call)
{
    struct value string = searched_part(job, call), affixes = call->arguments[0];
    if (affixes.kind != KIND_TUPLE)
        return value_boolean(has_affix(job, string, affixes, call->variant));
    job_spend(job, affixes.length);
    for (size_t i = 0; i < affixes.length; i++)
        if (has_affix(job, string, list_item(affixes, i), call->variant))
            return value_boolean(true);
    return value_boolean(false);
}

static struct value remove_affix(struct job *job, const struct call *call)
{
    struct value string = call->subject, affix = call->arguments[0];
    if (!has_affix(job, string, affix, call->variant)) return string;
    return call->variant == SIDE_LEFT ? string_part(string, affix.length, string.length)
                                      : string_part(string, 0, string.length - affix.length);
}

static struct value find(struct job *job, const struct call *call)
{
    struct value string = searched_part(job, call), part = string_argument(job, call->arguments[0]);
    size_t found = call->variant == SIDE_LEFT ? string_find(job, string, 0, part)
                                              : string_find_last(job, string, part);
    if (found == STRING_NOT_FOUND) return value_integer(-1);
    size_t offset = (size_t)(string.bytes - call->subject.bytes) + found;
    return value_integer((int64_t)value_length(job, string_part(call->subject, 0, offset)));
}

/* A negative `count` is no limit. An empty `old` is found around every character. */
static struct value replace(struct job *job, struct value string, struct value old,
                            struct value replacement, int64_t count)
{
    struct value result = string_part(string, 0, 0);
    size_t written = 0;
    bool has_replaced = false;
    for (size_t from = 0; count != 0; count -= count > 0) {
        size_t found = string_find(job, string, from, old);
        if (found == STRING_NOT_FOUND) break;
        string_append(job, &result, string_part(string, written, found));
        string_append(job, &result, replacement);
        has_replaced = true;
        from = written = found + old.length;
        if (from == string.length) break;
        if (old.length == 0) from += character_at(value_text(string), from).length;
    }
    if (!has_replaced) return string;
    string_append(job, &result, string_part(string, written, string.length));
    return result;
}

static struct value replace_method(struct job *job, const struct call *call)
{
    return replace(job, call->subject, string_argument(job, call->arguments[0]),
                   string_argument(job, call->arguments[1]),
                   value_integer_or(job, call->arguments[2], -1));
}

static struct value replace_filter(struct job *job, const struct call *call)
{
    struct value string = call->subject;
    string.is_markup = false;
    return replace(job, string, value_to_string(job, call->arguments[0]),
                   value_to_string(job, call->arguments[1]),
                   value_integer_or(job, call->arguments[2], -1));
}

static struct value format_method(struct job *job, const struct call *call)
{
    return format_with_braces(job, call->subject, call->positional, call->keywords);
}

static struct value format_filter(struct job *job, const struct call *call)
{
    if (call->keywords.length > 0) job_fail(job, "the filter 'format' takes no keywords");
    return format_with_percent(job, call->subject, call->positional);
}

enum { KEEP_MARKUP, MAKE_MARKUP };

static struct value stringify(struct job *job, const struct call *call)
{
    (void)job;
    struct value string = call->subject;
    string.is_markup |= call->variant == MAKE_MARKUP;
    return string;
}

static struct value escape(struct job *job, const struct call *call)
{
    return string_to_markup(job, call->subject);
}

const struct builtin jinja_text_filters[] = {
    {"trim", strip, {"chars"}, .variant = SIDES_BOTH, .takes_text = true},
    {"replace", replace_filter, {"old", "new", "count"}, .required = 2, .takes_text = true},
    {"format", format_filter, .is_variadic = true, .takes_text = true},
    {"string", stringify, .variant = KEEP_MARKUP, .takes_text = true},
    {"safe", stringify, .variant = MAKE_MARKUP, .takes_text = true},
    {"escape", escape, .takes_text = true},
    {"e", escape, .takes_text = true},
    {0},
};

const struct builtin jinja_text_methods[] = {
    {"strip", strip, {"chars"}, .variant = SIDES_BOTH, .kinds = KIND_STRING},
    {"lstrip", strip, {"chars"}, .variant = SIDE_LEFT, .kinds = KIND_STRING},
    {"rstrip", strip, {"chars"}, .variant = SIDE_RIGHT, .kinds = KIND_STRING},
    {"startswith", test_affix, {"prefix", "start", "end"}, 1, SIDE_LEFT, .kinds = KIND_STRING},
    {"endswith", test_affix, {"suffix", "start", "end"}, 1, SIDE_RIGHT, .kinds = KIND_STRING},
    {"removeprefix", remove_affix, {"prefix"}, 1, SIDE_LEFT, .kinds = KIND_STRING},
    {"removesuffix", remove_affix, {"suffix"}, 1, SIDE_RIGHT, .kinds = KIND_STRING},
    {"find", find, {"sub", "start", "end"}, 1, SIDE_LEFT, .kinds = KIND_STRING},
    {"rfind", find, {"sub", "start", "end"}, 1, SIDE_RIGHT, .kinds = KIND_STRING},
    {"replace", replace_method, {"old", "new", "count"}, .required = 2, .kinds = KIND_STRING},
    {"format", format_method, .is_variadic = true, .kinds = KIND_STRING},
    {0},
};
