#include <math.h>

#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"
#include "model/chat/jinja/print.h"

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

/* Python rounds a quotient down, so a remainder has the sign of the divisor. */
static bool overflows(enum operation operation, int64_t left, int64_t right, int64_t *result)
{
    if (operation == OPERATION_ADD) return __builtin_add_overflow(left, right, result);
    if (operation == OPERATION_SUBTRACT) return __builtin_sub_overflow(left, right, result);
    if (operation == OPERATION_MULTIPLY) return __builtin_mul_overflow(left, right, result);
    if (operation == OPERATION_POWER) return power_overflows(left, right, result);
    if (left == INT64_MIN && right == -1) return true;
    int64_t remainder = left % right;
    bool was_rounded_up = remainder != 0 && (remainder < 0) != (right < 0);
    *result = operation == OPERATION_MODULO ? remainder + (was_rounded_up ? right : 0)
                                            : left / right - was_rounded_up;
    return false;
}

static double calculate_real(enum operation operation, double left, double right)
{
    if (operation == OPERATION_ADD) return left + right;
    if (operation == OPERATION_SUBTRACT) return left - right;
    if (operation == OPERATION_MULTIPLY) return left * right;
    if (operation == OPERATION_DIVIDE) return left / right;
    if (operation == OPERATION_POWER) return pow(left, right);
    double remainder = fmod(left, right);
    if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
    if (operation == OPERATION_MODULO) return copysign(remainder, right);
    return copysign(round((left - remainder) / right), left / right);
}

static struct value calculate_number(struct job *job, enum operation operation, struct value left,
                                     struct value right)
{
    bool divides = operation == OPERATION_DIVIDE || operation == OPERATION_FLOOR_DIVIDE ||
                   operation == OPERATION_MODULO;
    bool inverts = operation == OPERATION_POWER && value_real(right) < 0;
    if ((divides && !value_is_true(right)) || (inverts && !value_is_true(left)))
        job_fail(job, "division by zero");
    struct value result = value_integer(0);
    if (((left.kind | right.kind) & KIND_FLOAT) || operation == OPERATION_DIVIDE || inverts)
        result = value_float(calculate_real(operation, value_real(left), value_real(right)));
    else if (overflows(operation, left.integer, right.integer, &result.integer))
        job_fail(job, "an integer does not fit in 64 bits");
    result.is_quoted = left.is_quoted || right.is_quoted;
    return result;
}

/* Both are strings, lists or tuples. */
static struct value join(struct job *job, struct value left, struct value right)
{
    if (left.kind != KIND_STRING) {
        list_extend(job, &left, right);
        return left;
    }
    if (!left.is_markup && !right.is_markup) return string_concatenate(job, left, right);
    left = string_to_markup(job, left);
    string_append(job, &left, string_to_markup(job, right));
    return left;
}

static struct value repeat(struct job *job, struct value part, int64_t count)
{
    struct value result = part;
    result.length = 0;
    for (; count > 0 && part.length > 0; count--)
        result = join(job, result, part);
    return result;
}

struct value value_calculate(struct job *job, enum operation operation, struct value left,
                             struct value right)
{
    static const char *const verbs[] = {"add",    "subtract", "multiply", "divide",
                                        "divide", "divide",   "raise"};
    const unsigned joinable = KIND_STRING | KINDS_ARRAY;
    if (operation == OPERATION_CONCATENATE) {
        left = value_to_string(job, left);
        return string_concatenate(job, left, value_to_string(job, right));
    }
    if ((left.kind & KINDS_NUMBER) && (right.kind & KINDS_NUMBER))
        return calculate_number(job, operation, left, right);
    if (operation == OPERATION_ADD && left.kind == right.kind && (left.kind & joinable))
        return join(job, left, right);
    if (operation == OPERATION_MULTIPLY && (left.kind & joinable) && (right.kind & KINDS_WHOLE))
        return repeat(job, left, right.integer);
    if (operation == OPERATION_MULTIPLY && (left.kind & KINDS_WHOLE) && (right.kind & joinable))
        return repeat(job, right, left.integer);
    if (operation == OPERATION_MODULO && left.kind == KIND_STRING)
        return format_with_percent(job, left, right);
    if (left.kind == KIND_UNDEFINED) value_refuse(job, left, verbs[operation]);
    if (right.kind == KIND_UNDEFINED) value_refuse(job, right, verbs[operation]);
    job_fail(job, "cannot %s values of types %s and %s", verbs[operation], value_type_name(left),
             value_type_name(right));
}
