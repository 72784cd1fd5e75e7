/* What may follow `is`. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/operators.h"

static struct value has_kind(struct job *job, const struct call *call)
{
    (void)job;
    return value_boolean(call->subject.kind & call->variant);
}

static struct value is_boolean(struct job *job, const struct call *call)
{
    (void)job;
    return value_boolean(call->subject.kind == KIND_BOOLEAN &&
                         call->subject.integer == call->variant);
}

static struct value compares(struct job *job, const struct call *call)
{
    return value_boolean(value_compare(job, call->variant, call->subject, call->arguments[0]));
}

/* Templates ask this of None, True and False. */
static struct value is_same(struct job *job, const struct call *call)
{
    struct value left = call->subject, right = call->arguments[0];
    bool has_identity = left.kind & (KINDS_ARRAY | KIND_DICT);
    return value_boolean(left.kind == right.kind && left.kind != KIND_UNDEFINED &&
                         (!has_identity || left.items == right.items) &&
                         value_equals(job, left, right));
}

/* The variant is the remainder. The divisor is 2 if there is no argument. */
static struct value has_remainder(struct job *job, const struct call *call)
{
    struct value divisor = call->arguments[0];
    if (divisor.kind == KIND_ABSENT) divisor = value_integer(2);
    struct value remainder = value_calculate(job, OPERATION_MODULO, call->subject, divisor);
    return value_boolean(value_equals(job, remainder, value_integer(call->variant)));
}

const struct builtin jinja_tests[] = {
    {"defined", has_kind, .variant = KINDS_ANY & ~KIND_UNDEFINED},
    {"undefined", has_kind, .variant = KIND_UNDEFINED},
    {"none", has_kind, .variant = KIND_NONE},
    {"boolean", has_kind, .variant = KIND_BOOLEAN},
    {"integer", has_kind, .variant = KIND_INTEGER | KIND_LONG_INTEGER},
    {"float", has_kind, .variant = KIND_FLOAT},
    {"number", has_kind, .variant = KINDS_NUMBER | KIND_LONG_INTEGER},
    {"string", has_kind, .variant = KIND_STRING},
    {"mapping", has_kind, .variant = KIND_DICT},
    {"iterable", has_kind, .variant = KINDS_ITERABLE | KIND_LOOP},
    {"sequence", has_kind, .variant = KINDS_ITERABLE & ~(KIND_VIEW | KIND_GENERATOR)},
    {"callable", has_kind, .variant = KIND_MACRO | KIND_BUILTIN | KIND_LOOP | KIND_UNDEFINED},
    {"true", is_boolean, .variant = true},
    {"false", is_boolean, .variant = false},
    {"sameas", is_same, {"other"}, .required = 1},
    {"even", has_remainder, .variant = 0},
    {"odd", has_remainder, .variant = 1},
    {"divisibleby", has_remainder, {"num"}, .required = 1, .variant = 0},
    {"in", compares, {"seq"}, .required = 1, .variant = OPERATION_IN},
    {"equalto", compares, {"other"}, .required = 1, .variant = OPERATION_EQUAL},
    {"eq", compares, {"other"}, .required = 1, .variant = OPERATION_EQUAL},
    {"==", compares, {"other"}, .required = 1, .variant = OPERATION_EQUAL},
    {"ne", compares, {"other"}, .required = 1, .variant = OPERATION_NOT_EQUAL},
    {"!=", compares, {"other"}, .required = 1, .variant = OPERATION_NOT_EQUAL},
    {"lessthan", compares, {"other"}, .required = 1, .variant = OPERATION_LESS},
    {"lt", compares, {"other"}, .required = 1, .variant = OPERATION_LESS},
    {"<", compares, {"other"}, .required = 1, .variant = OPERATION_LESS},
    {"le", compares, {"other"}, .required = 1, .variant = OPERATION_LESS_OR_EQUAL},
    {"<=", compares, {"other"}, .required = 1, .variant = OPERATION_LESS_OR_EQUAL},
    {"greaterthan", compares, {"other"}, .required = 1, .variant = OPERATION_GREATER},
    {"gt", compares, {"other"}, .required = 1, .variant = OPERATION_GREATER},
    {">", compares, {"other"}, .required = 1, .variant = OPERATION_GREATER},
    {"ge", compares, {"other"}, .required = 1, .variant = OPERATION_GREATER_OR_EQUAL},
    {">=", compares, {"other"}, .required = 1, .variant = OPERATION_GREATER_OR_EQUAL},
    {0},
};
