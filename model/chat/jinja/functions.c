/* The global functions of Jinja and of transformers. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/print.h"

enum { RANGE_LENGTH_MAX = 100000 }; /* as in Jinja's sandbox */

/* Small enough that no item of a range, or of a slice of one, overflows. */
static int64_t range_argument(struct job *job, struct value argument, int64_t fallback)
{
    if (argument.kind == KIND_ABSENT) return fallback;
    int64_t integer = value_expect(job, argument, KINDS_WHOLE, "count with").integer;
    if (integer > INT64_MAX / 4 || integer < INT64_MIN / 4) job_fail(job, "a range is too wide");
    return integer;
}

static struct value range(struct job *job, const struct call *call)
{
    bool has_start = call->arguments[1].kind != KIND_ABSENT;
    int64_t start = has_start ? range_argument(job, call->arguments[0], 0) : 0;
    int64_t stop = range_argument(job, call->arguments[has_start], 0);
    int64_t step = range_argument(job, call->arguments[2], 1);
    if (step == 0) job_fail(job, "the step of a range cannot be zero");
    int64_t length = MAX((stop - start + step + (step > 0 ? -1 : 1)) / step, 0);
    if (length > RANGE_LENGTH_MAX)
        job_fail(job, "a range may have at most %d items", RANGE_LENGTH_MAX);
    return (struct value){.kind = KIND_RANGE, .length = length, .integer = start, .step = step};
}

/* `pairs` is a dict, or lists keys with their values. */
static void put_all(struct job *job, struct value *dict, struct value pairs)
{
    pairs = pairs.kind == KIND_DICT ? dict_list(job, pairs, DICT_ITEMS) : list_of(job, pairs);
    for (size_t i = 0; i < pairs.length; i++) {
        struct value pair = list_of(job, list_item(pairs, i));
        if (pair.length != 2) job_fail(job, "a dict is made of pairs");
        dict_put(job, dict, list_item(pair, 0), list_item(pair, 1));
    }
}

static struct value make_dict(struct job *job, const struct call *call)
{
    if (call->positional.length == 0) return call->keywords;
    if (call->positional.length > 1) job_fail(job, "too many arguments for a dict or namespace");
    struct value dict = value_of_kind(KIND_DICT);
    put_all(job, &dict, list_item(call->positional, 0));
    put_all(job, &dict, call->keywords);
    return dict;
}

static struct value make_namespace(struct job *job, const struct call *call)
{
    struct value dict = make_dict(job, call);
    struct attributes *attributes =
        JOB_NEW(job, struct attributes, value_of_kind(KIND_DICT), job->regions_begun);
    for (size_t i = 0; i < dict.length; i++)
        namespace_put(job, attributes, dict.entries[i].key, dict.entries[i].value);
    return (struct value){.kind = KIND_NAMESPACE, .attributes = attributes};
}

static struct value raise_exception(struct job *job, const struct call *call)
{
    struct value message = value_to_string(job, call->arguments[0]);
    if (message.length == 0 || message.bytes[0] == '\0')
        job_fail(job, "the template raised an exception");
    job->line = 0; /* the message is written for whoever sent the conversation */
    job_fail(job, "%.*s", SHOWN(value_text(message)));
}

static struct value format_now(struct job *job, const struct call *call)
{
    enum { FORMAT_BYTES_MAX = 256, RESULT_BYTES_MAX = 4096 };
    struct value format = value_expect(job, call->arguments[0], KIND_STRING, "format a time with");
    char terminated[FORMAT_BYTES_MAX + 1], *bytes = job_allocate(job, RESULT_BYTES_MAX, 1);
    if (format.length > FORMAT_BYTES_MAX) job_fail(job, "a format for strftime_now is too long");
    job_spend(job, FORMAT_BYTES_MAX);
    memcpy(terminated, format.bytes, format.length);
    terminated[format.length] = '\0';
    struct tm local;
    if (!localtime_r(&job->now, &local)) job_fail(job, "the time is out of range");
    local.tm_isdst = -1; /* Python's datetime.now() has no zone, so %z and %Z are empty */
    local.tm_zone = NULL;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime() reads no variable arguments */
    struct text result = {bytes, strftime(bytes, RESULT_BYTES_MAX, terminated, &local)};
#pragma GCC diagnostic pop
    return value_string(result, string_has_quoted(job, format));
}

const struct builtin jinja_functions[] = {
    {"range", range, {"start", "stop", "step"}, .required = 1},
    {"dict", make_dict, .is_variadic = true},
    {"namespace", make_namespace, .is_variadic = true},
    {"raise_exception", raise_exception, {"message"}, .required = 1},
    {"strftime_now", format_now, {"format"}, .required = 1},
    {0},
};
