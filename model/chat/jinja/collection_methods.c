/* Methods of dicts and lists, and the string methods that go with them. */
#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

static struct value get(struct job *job, const struct call *call)
{
    value_expect(job, call->arguments[0], KINDS_KEY, "search a dict for");
    const struct value *found = dict_find(job, call->subject, call->arguments[0]);
    if (found) return *found;
    return call->arguments[1].kind == KIND_ABSENT ? value_of_kind(KIND_NONE) : call->arguments[1];
}

static struct value view(struct job *job, const struct call *call)
{
    static const char *const names[] = {
        [DICT_KEYS] = "dict_keys", [DICT_VALUES] = "dict_values", [DICT_ITEMS] = "dict_items"};
    struct value list = dict_list(job, call->subject, call->variant);
    list.kind = KIND_VIEW;
    list.view_name = names[call->variant];
    return list;
}

/* Nothing can change a list or dict, so each is as good as its copy. */
static struct value copy(struct job *job, const struct call *call)
{
    (void)job;
    return call->subject;
}

static struct value join(struct job *job, const struct call *call)
{
    struct value parts = list_of(job, call->arguments[0]), result = value_literal("");
    job_spend(job, parts.length);
    for (size_t i = 0; i < parts.length; i++) {
        if (i > 0) string_append(job, &result, call->subject);
        string_append(job, &result, value_expect(job, list_item(parts, i), KIND_STRING, "join"));
    }
    return result;
}

static size_t count_in_string(struct job *job, struct value string, struct value part)
{
    value_expect(job, part, KIND_STRING, "search a string for");
    if (part.length == 0) return value_length(job, string) + 1;
    size_t count = 0;
    for (size_t at = 0; (at = string_find(job, string, at, part)) != STRING_NOT_FOUND; count++)
        at += part.length;
    return count;
}

static struct value count(struct job *job, const struct call *call)
{
    struct value subject = call->subject, wanted = call->arguments[0];
    if (subject.kind == KIND_STRING)
        return value_integer((int64_t)count_in_string(job, subject, wanted));
    int64_t total = 0;
    for (size_t i = 0; i < subject.length; i++)
        total += value_equals(job, list_item(subject, i), wanted);
    return value_integer(total);
}

static struct value index_of(struct job *job, const struct call *call)
{
    struct value subject = call->subject, wanted = call->arguments[0];
    if (subject.kind == KIND_STRING) {
        value_expect(job, wanted, KIND_STRING, "search a string for");
        size_t found = string_find(job, subject, 0, wanted);
        if (found != STRING_NOT_FOUND)
            return value_integer((int64_t)value_length(job, string_part(subject, 0, found)));
    } else {
        for (size_t i = 0; i < subject.length; i++)
            if (value_equals(job, list_item(subject, i), wanted)) return value_integer((int64_t)i);
    }
    job_fail(job, "index() did not find the value");
}

const struct builtin jinja_collection_methods[] = {
    {"get", get, {"key", "default"}, .required = 1, .kinds = KIND_DICT},
    {"keys", view, .variant = DICT_KEYS, .kinds = KIND_DICT},
    {"values", view, .variant = DICT_VALUES, .kinds = KIND_DICT},
    {"items", view, .variant = DICT_ITEMS, .kinds = KIND_DICT},
    {"copy", copy, .kinds = KIND_DICT | KIND_LIST},
    {"join", join, {"iterable"}, .required = 1, .kinds = KIND_STRING},
    {"count", count, {"value"}, .required = 1, .kinds = KIND_STRING | KINDS_INDEXED},
    {"index", index_of, {"value"}, .required = 1, .kinds = KIND_STRING | KINDS_INDEXED},
    /* The sandbox of transformers refuses what would change a list or dict. */
    {"append", .kinds = KIND_LIST},
    {"extend", .kinds = KIND_LIST},
    {"insert", .kinds = KIND_LIST},
    {"remove", .kinds = KIND_LIST},
    {"reverse", .kinds = KIND_LIST},
    {"sort", .kinds = KIND_LIST},
    {"pop", .kinds = KIND_LIST | KIND_DICT},
    {"clear", .kinds = KIND_LIST | KIND_DICT},
    {"update", .kinds = KIND_DICT},
    {"setdefault", .kinds = KIND_DICT},
    {"popitem", .kinds = KIND_DICT},
    {0},
};
