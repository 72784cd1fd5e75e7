/* Filters that make numbers. One read from quoted text is quoted. */
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

enum { CONVERSION_STEPS = 64 };

/* The text of a number as a C string, without the white space and underscores that Python allows.
 * NULL if it has a character that strtod() would accept and Python would not. */
static char *plain_number(struct job *job, struct value string)
{
    struct text text = value_text(string_strip_space(job, string, SIDES_BOTH));
    for (size_t i = 0; i < text.length; i++) {
        job_spend(job, 1);
        bool joins_digits = text.data[i] == '_' && i > 0 && i + 1 < text.length &&
                            isdigit((unsigned char)text.data[i - 1]) &&
                            isdigit((unsigned char)text.data[i + 1]);
        int letter = tolower((unsigned char)text.data[i]);
        if (!joins_digits && (letter == '\0' || !strchr("0123456789+-.einfaty", letter)))
            return NULL;
    }
    char *plain = job_allocate(job, text.length + 1, 1), *end = plain;
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != '_') *end++ = text.data[i];
    *end = '\0';
    return plain;
}

static bool read_real(const char *plain, double *real)
{
    char *end;
    *real = strtod(plain, &end);
    return end != plain && *end == '\0';
}

static struct value long_integer(const char *digits)
{
    return (struct value){.kind = KIND_LONG_INTEGER, .length = strlen(digits), .bytes = digits};
}

/* This and the next return an absent value for what is no such number. */
static struct value truncate_real(struct job *job, double real)
{
    enum { DIGITS_BYTES = DBL_MAX_10_EXP + 3 };
    if (!isfinite(real)) return value_of_kind(KIND_ABSENT);
    if (fabs(real) < 0x1p63) return value_integer((int64_t)real);
    job_spend(job, DIGITS_BYTES);
    char *digits = job_allocate(job, DIGITS_BYTES, 1);
    snprintf(digits, DIGITS_BYTES, "%.0f", real);
    return long_integer(digits);
}

static struct value read_integer(struct job *job, char *plain)
{
    char *end;
    errno = 0;
    int64_t integer = strtoll(plain, &end, 10);
    if (end == plain || *end != '\0') {
        double real;
        return read_real(plain, &real) ? truncate_real(job, real) : value_of_kind(KIND_ABSENT);
    }
    if (errno != ERANGE) return value_integer(integer);
    char *digits = plain + strspn(plain, "+-0");
    if (integer < 0) *--digits = '-';
    return long_integer(digits);
}

/* The variant is KIND_INTEGER or KIND_FLOAT. */
static struct value convert(struct job *job, const struct call *call)
{
    struct value subject = call->subject, number = value_of_kind(KIND_ABSENT);
    bool wants_integer = call->variant == KIND_INTEGER;
    if (subject.kind == KIND_UNDEFINED) value_refuse(job, subject, "make a number of");
    job_spend(job, CONVERSION_STEPS);
    if (subject.kind & (KIND_STRING | KIND_LONG_INTEGER)) {
        char *plain = plain_number(job, subject);
        double real;
        if (plain && wants_integer) number = read_integer(job, plain);
        if (plain && !wants_integer && read_real(plain, &real)) number = value_float(real);
        subject.is_quoted = string_has_quoted(job, subject);
    } else if (subject.kind & KINDS_NUMBER) {
        number = !wants_integer               ? value_float(value_real(subject))
                 : subject.kind == KIND_FLOAT ? truncate_real(job, subject.real)
                                              : value_integer(subject.integer);
    }
    number.is_quoted = subject.is_quoted;
    if (number.kind != KIND_ABSENT) return number;
    if (call->arguments[0].kind != KIND_ABSENT) return call->arguments[0];
    return wants_integer ? value_integer(0) : value_float(0);
}

static struct value absolute(struct job *job, const struct call *call)
{
    struct value number = value_expect(job, call->subject, KINDS_NUMBER, "take the size of");
    struct value sign = value_integer(signbit(value_real(number)) ? -1 : 1);
    return value_calculate(job, OPERATION_MULTIPLY, number, sign);
}

const struct builtin jinja_number_filters[] = {
    {"int", convert, {"default"}, .variant = KIND_INTEGER},
    {"float", convert, {"default"}, .variant = KIND_FLOAT},
    {"abs", .run = absolute},
    {0},
};
