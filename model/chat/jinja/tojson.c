/* The tojson of transformers, which is Python's json.dumps(). */
#include <math.h>
#include <stdio.h>

#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"
#include "model/chat/jinja/print.h"

enum { ENSURE_ASCII, INDENT, SEPARATORS, SORT_KEYS };

struct dumper {
    struct job *job;
    struct value out;
    string_escaper *escape;
    struct value indent; /* absent to stay on one line */
    struct value comma, colon;
    bool sorts_keys;
    unsigned level;
};

static size_t escape_controls(int32_t code, char out[ESCAPE_BYTES_MAX])
{
    static const char escaped[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    if (code >= ' ' && code != '"' && code != '\\') return 0;
    const char *found = memchr(escaped, code, sizeof escaped - 1);
    if (!found) return snprintf(out, ESCAPE_BYTES_MAX, "\\u%04x", code);
    out[0] = '\\';
    out[1] = letters[found - escaped];
    return 2;
}

static size_t escape_to_ascii(int32_t code, char out[ESCAPE_BYTES_MAX])
{
    if (code < 0x7f) return escape_controls(code, out);
    if (code <= 0xffff) return snprintf(out, ESCAPE_BYTES_MAX, "\\u%04x", code);
    code -= 0x10000; /* a surrogate pair */
    return snprintf(out, ESCAPE_BYTES_MAX, "\\u%04x\\u%04x", 0xd800 + (code >> 10 & 0x3ff),
                    0xdc00 + (code & 0x3ff));
}

static void dump_string(struct dumper *dumper, struct value string)
{
    struct value quote = value_string(text_of("\""), string_has_quoted(dumper->job, string));
    string_append(dumper->job, &dumper->out, quote);
    string_append_escaped(dumper->job, &dumper->out, string, dumper->escape);
    string_append(dumper->job, &dumper->out, quote);
}

static void dump_scalar(struct dumper *dumper, struct value value)
{
    value_expect(dumper->job, value, KIND_NONE | KINDS_NUMBER | KIND_LONG_INTEGER, "write as JSON");
    const char *word = NULL;
    if (value.kind == KIND_NONE) word = "null";
    if (value.kind == KIND_BOOLEAN) word = value.integer ? "true" : "false";
    if (value.kind == KIND_FLOAT && !isfinite(value.real))
        word = isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity";
    if (word)
        string_write(dumper->job, &dumper->out, text_of(word), value.is_quoted);
    else
        value_append_repr(dumper->job, &dumper->out, value);
}

/* The punctuation of a request's list or dict is the request's too. */
static void punctuate(struct dumper *dumper, struct value sign, struct value owner)
{
    if (owner.is_quoted) sign = value_string(value_text(sign), true);
    string_append(dumper->job, &dumper->out, sign);
}

static void start_line(struct dumper *dumper, struct value collection)
{
    if (dumper->indent.kind == KIND_ABSENT) return;
    punctuate(dumper, value_literal("\n"), collection);
    for (unsigned i = 0; i < dumper->level && dumper->indent.length > 0; i++)
        punctuate(dumper, dumper->indent, collection);
}

static void dump(struct dumper *dumper, struct value value);

static void dump_entry(struct dumper *dumper, struct value dict, size_t position)
{
    struct value key = dict.entries[position].key;
    if (key.kind == KIND_STRING) {
        dump_string(dumper, key);
    } else {
        punctuate(dumper, value_literal("\""), key);
        dump_scalar(dumper, key);
        punctuate(dumper, value_literal("\""), key);
    }
    punctuate(dumper, dumper->colon, dict);
    dump(dumper, dict.entries[position].value);
}

static void dump_collection(struct dumper *dumper, struct value value)
{
    bool is_dict = value.kind == KIND_DICT;
    struct value order = {.kind = KIND_RANGE, .length = value.length, .step = 1};
    if (is_dict && dumper->sorts_keys)
        order = list_sort(dumper->job, order, dict_list(dumper->job, value, DICT_KEYS), false);
    punctuate(dumper, value_literal(is_dict ? "{" : "["), value);
    dumper->level++;
    for (size_t i = 0; i < value.length; i++) {
        if (i > 0) punctuate(dumper, dumper->comma, value);
        start_line(dumper, value);
        if (is_dict)
            dump_entry(dumper, value, list_item(order, i).integer);
        else
            dump(dumper, list_item(value, i));
    }
    dumper->level--;
    if (value.length > 0) start_line(dumper, value);
    punctuate(dumper, value_literal(is_dict ? "}" : "]"), value);
}

static void dump(struct dumper *dumper, struct value value)
{
    job_descend(dumper->job);
    if (value.kind == KIND_STRING)
        dump_string(dumper, value);
    else if (value.kind & (KINDS_ARRAY | KIND_DICT))
        dump_collection(dumper, value);
    else
        dump_scalar(dumper, value);
    job_ascend(dumper->job);
}

static void set_layout(struct dumper *dumper, struct value indent, struct value separators)
{
    struct job *job = dumper->job;
    if (indent.kind == KIND_STRING)
        dumper->indent = indent;
    else if (value_is_given(indent))
        dumper->indent = value_calculate(job, OPERATION_MULTIPLY, value_literal(" "), indent);
    dumper->comma = value_literal(value_is_given(indent) ? "," : ", ");
    dumper->colon = value_literal(": ");
    if (!value_is_given(separators)) return;
    separators = list_of(job, separators);
    if (separators.length != 2) job_fail(job, "tojson takes two separators");
    dumper->comma = value_expect(job, list_item(separators, 0), KIND_STRING, "separate with");
    dumper->colon = value_expect(job, list_item(separators, 1), KIND_STRING, "separate with");
}

static struct value to_json(struct job *job, const struct call *call)
{
    struct dumper dumper = {
        .job = job,
        .out = value_literal(""),
        .escape = value_is_true(call->arguments[ENSURE_ASCII]) ? escape_to_ascii : escape_controls,
        .sorts_keys = value_is_true(call->arguments[SORT_KEYS]),
    };
    set_layout(&dumper, call->arguments[INDENT], call->arguments[SEPARATORS]);
    dump(&dumper, call->subject);
    return dumper.out;
}

const struct builtin jinja_json_filters[] = {
    {"tojson", to_json, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"from_json", .run = NULL},
    {"fromjson", .run = NULL},
    {0},
};
