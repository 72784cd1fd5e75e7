#include "model/chat/jinja/value.h"

#include "base/utf8.h"

bool value_is_true(struct value value)
{
    if (value.kind & KINDS_WHOLE) return value.integer != 0;
    if (value.kind == KIND_FLOAT) return value.real != 0;
    if (value.kind & (KIND_STRING | KINDS_INDEXED | KIND_VIEW | KIND_DICT)) return value.length > 0;
    return value.kind != KIND_UNDEFINED && value_is_given(value);
}

const char *value_type_name(struct value value)
{
    static const char *const names[] = {
        "Undefined", "NoneType",  "bool",  "int",   "int past 64 bits", "float",
        "str",       "list",      "tuple", "range", "dict view",        "generator",
        "dict",      "Namespace", "loop",  "macro", "function"};
    return value.kind == KIND_ABSENT ? "missing argument" : names[__builtin_ctz(value.kind)];
}

void value_refuse(struct job *job, struct value value, const char *action)
{
    if (value.kind == KIND_UNDEFINED)
        job_fail(job, "'%.*s' is undefined", SHOWN(value_text(value)));
    job_fail(job, "cannot %s a value of type %s", action, value_type_name(value));
}

struct value value_expect(struct job *job, struct value value, unsigned kinds, const char *action)
{
    if (!(value.kind & kinds)) value_refuse(job, value, action);
    return value;
}

int64_t value_integer_or(struct job *job, struct value argument, int64_t fallback)
{
    if (!value_is_given(argument)) return fallback;
    return value_expect(job, argument, KINDS_WHOLE, "count with").integer;
}

size_t value_length(struct job *job, struct value value)
{
    value_expect(job, value, KINDS_ITERABLE & ~KIND_GENERATOR, "take the length of");
    if (value.kind == KIND_UNDEFINED) return 0;
    if (value.kind != KIND_STRING) return value.length;
    job_spend_bytes(job, value.length);
    return utf8_count_characters(value_text(value));
}
