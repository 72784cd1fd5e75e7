/* Filters over whatever can be iterated. */
#include <ctype.h>
#include <stdlib.h>

#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"
#include "model/chat/jinja/print.h"

/* A step of a path that is all digits is an index. */
static struct value path_step(struct value step)
{
    enum { DIGITS_MAX = 18 };
    int64_t index = 0;
    for (size_t i = 0; i < step.length; i++) {
        if (i == DIGITS_MAX || !isdigit((unsigned char)step.bytes[i])) return step;
        index = index * 10 + (step.bytes[i] - '0');
    }
    return step.length > 0 ? value_integer(index) : step;
}

/* Follows an `attribute` argument, such as 'function.name'. `fallback` may be absent. */
static struct value follow_path(struct job *job, struct value item, struct value path,
                                struct value fallback)
{
    job_spend(job, 1);
    if (!value_is_given(path)) return item;
    if (path.kind != KIND_STRING) return value_subscript(job, item, path);
    for (size_t start = 0; start <= path.length;) {
        size_t dot = string_find(job, path, start, value_literal(".")), end = MIN(dot, path.length);
        item = value_subscript(job, item, path_step(string_part(path, start, end)));
        if (item.kind == KIND_UNDEFINED && value_is_given(fallback)) item = fallback;
        start = end + 1;
    }
    return item;
}

static struct value attribute_of(struct job *job, struct value item, struct value path)
{
    return follow_path(job, item, path, value_of_kind(KIND_ABSENT));
}

/* What each item is compared by. */
static struct value keys_of(struct job *job, struct value items, struct value path,
                            struct value is_case_sensitive)
{
    struct value keys = value_of_kind(KIND_LIST);
    for (size_t i = 0; i < items.length; i++) {
        struct value key = attribute_of(job, list_item(items, i), path);
        bool folds = key.kind == KIND_STRING && !value_is_true(is_case_sensitive);
        list_append(job, &keys, folds ? string_to_lower(job, key) : key);
    }
    return keys;
}

static struct value length(struct job *job, const struct call *call)
{
    return value_integer((int64_t)value_length(job, call->subject));
}

static struct value to_list(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject), list = value_of_kind(KIND_LIST);
    if (items.kind & (KIND_RANGE | KIND_VIEW))
        list_extend(job, &list, items);
    else
        list = items;
    list.kind = KIND_LIST;
    return list;
}

static struct value end_item(struct job *job, const struct call *call)
{
    bool is_first = call->variant == SIDE_LEFT;
    struct value items = call->subject;
    if (items.kind == KIND_GENERATOR && !is_first) value_refuse(job, items, "take the last of");
    if (items.kind != KIND_STRING) items = to_list(job, call);
    return value_subscript(job, items, value_integer(is_first ? 0 : -1));
}

static struct value reverse(struct job *job, const struct call *call)
{
    struct value none = value_of_kind(KIND_NONE);
    bool is_string = call->subject.kind == KIND_STRING;
    struct value items = is_string ? call->subject : to_list(job, call);
    struct value reversed = value_slice(job, items, none, none, value_integer(-1));
    if (!is_string && call->subject.kind != KIND_GENERATOR) reversed.kind = KIND_GENERATOR;
    return reversed;
}

static struct value join(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject), result = value_literal("");
    struct value separator =
        call->arguments[0].kind == KIND_ABSENT ? result : value_to_string(job, call->arguments[0]);
    for (size_t i = 0; i < items.length; i++) {
        if (i > 0) string_append(job, &result, separator);
        struct value item = attribute_of(job, list_item(items, i), call->arguments[1]);
        string_append(job, &result, value_to_string(job, item));
    }
    return result;
}

static struct value items_filter(struct job *job, const struct call *call)
{
    if (call->subject.kind == KIND_UNDEFINED) return value_of_kind(KIND_GENERATOR);
    struct value dict = value_expect(job, call->subject, KIND_DICT, "take the items of");
    struct value pairs = dict_list(job, dict, DICT_ITEMS);
    pairs.kind = KIND_GENERATOR;
    return pairs;
}

static struct value sort(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject), keys = value_of_kind(KIND_LIST);
    struct value plain_keys = keys_of(job, items, call->arguments[2], call->arguments[1]);
    /* Jinja wraps each key in a list, so equal keys need not have an order. */
    for (size_t i = 0; i < items.length; i++)
        list_append(job, &keys, list_slice(job, plain_keys, i, 1, 1));
    return list_sort(job, items, keys, value_is_true(call->arguments[0]));
}

static struct value sort_dict(struct job *job, const struct call *call)
{
    struct value dict = value_expect(job, call->subject, KIND_DICT, "sort the items of");
    struct value pairs = dict_list(job, dict, DICT_ITEMS), by = call->arguments[1];
    bool is_by_value = value_equals(job, by, value_literal("value"));
    if (!is_by_value && by.kind != KIND_ABSENT && !value_equals(job, by, value_literal("key")))
        job_fail(job, "dictsort sorts by 'key' or 'value'");
    struct value keys = keys_of(job, pairs, value_integer(is_by_value), call->arguments[0]);
    return list_sort(job, pairs, keys, value_is_true(call->arguments[2]));
}

static struct value unique(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject), result = value_of_kind(KIND_GENERATOR);
    struct value keys = keys_of(job, items, call->arguments[1], call->arguments[0]);
    struct value seen = value_of_kind(KIND_DICT);
    for (size_t i = 0; i < items.length; i++) {
        dict_put(job, &seen, list_item(keys, i), value_of_kind(KIND_NONE));
        if (seen.length > result.length) list_append(job, &result, list_item(items, i));
    }
    return result;
}

/* The variant is the comparison that a better key wins. */
static struct value extreme(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject);
    if (items.length == 0) return value_undefined(text_of("element"));
    struct value keys = keys_of(job, items, call->arguments[1], call->arguments[0]);
    size_t best = 0;
    for (size_t i = 1; i < items.length; i++)
        if (value_compare(job, call->variant, list_item(keys, i), list_item(keys, best))) best = i;
    return list_item(items, best);
}

static struct value sum(struct job *job, const struct call *call)
{
    struct value items = list_of(job, call->subject), total = call->arguments[1];
    if (total.kind == KIND_ABSENT) total = value_integer(0);
    for (size_t i = 0; i < items.length; i++)
        total = value_calculate(job, OPERATION_ADD, total,
                                attribute_of(job, list_item(items, i), call->arguments[0]));
    return total;
}

/* Applies the filter or test that an argument names, with the arguments after that one. */
static struct value delegate(struct job *job, const struct call *call, struct delegation delegation,
                             struct value subject)
{
    struct value name = list_item(call->positional, delegation.position);
    value_expect(job, name, KIND_STRING, "name a filter or test with");
    size_t start = delegation.position + 1, count = call->positional.length - start;
    struct call inner = {.subject = subject,
                         .positional = list_slice(job, call->positional, start, 1, count),
                         .keywords = call->keywords};
    return builtin_call(job, builtin_require(job, delegation.role, value_text(name)), &inner);
}

/* Jinja's map and select take whatever is false for an empty list. */
static struct value items_or_nothing(struct job *job, struct value subject)
{
    return value_is_true(subject) ? list_of(job, subject) : value_of_kind(KIND_LIST);
}

static struct value map_item(struct job *job, const struct call *call, struct value item)
{
    if (call->positional.length > 0)
        return delegate(job, call, (struct delegation){0, ROLE_FILTER}, item);
    const struct value *path = dict_find(job, call->keywords, value_literal("attribute"));
    const struct value *fallback = dict_find(job, call->keywords, value_literal("default"));
    if (!path) job_fail(job, "map needs a filter or an attribute");
    return follow_path(job, item, *path, fallback ? *fallback : value_of_kind(KIND_ABSENT));
}

static struct value map(struct job *job, const struct call *call)
{
    struct value items = items_or_nothing(job, call->subject);
    struct value result = value_of_kind(KIND_GENERATOR);
    for (size_t i = 0; i < items.length; i++)
        list_append(job, &result, map_item(job, call, list_item(items, i)));
    return result;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static struct delegation test_of_selection(unsigned variant)
{
    return (struct delegation){variant & BY_ATTRIBUTE ? 1 : 0, ROLE_TEST};
}

static struct value select_items(struct job *job, const struct call *call)
{
    struct value items = items_or_nothing(job, call->subject);
    struct value result = value_of_kind(KIND_GENERATOR), path = value_of_kind(KIND_ABSENT);
    struct delegation test = test_of_selection(call->variant);
    if (call->variant & BY_ATTRIBUTE) {
        if (call->positional.length == 0) job_fail(job, "the name of an attribute is missing");
        path = list_item(call->positional, 0);
    }
    for (size_t i = 0; i < items.length; i++) {
        struct value verdict = attribute_of(job, list_item(items, i), path);
        if (call->positional.length > test.position) verdict = delegate(job, call, test, verdict);
        if (value_is_true(verdict) != (bool)(call->variant & REJECTS))
            list_append(job, &result, list_item(items, i));
    }
    return result;
}

bool builtin_delegates(const struct builtin *filter, struct delegation *delegation)
{
    *delegation = filter->run == map ? (struct delegation){0, ROLE_FILTER}
                                     : test_of_selection(filter->variant);
    return filter->run == map || filter->run == select_items;
}

static struct value with_default(struct job *job, const struct call *call)
{
    (void)job;
    bool is_missing = call->subject.kind == KIND_UNDEFINED ||
                      (value_is_true(call->arguments[1]) && !value_is_true(call->subject));
    if (!is_missing) return call->subject;
    return call->arguments[0].kind == KIND_ABSENT ? value_literal("") : call->arguments[0];
}

const struct builtin jinja_list_filters[] = {
    {"length", .run = length},
    {"count", .run = length},
    {"list", .run = to_list},
    {"first", end_item, .variant = SIDE_LEFT},
    {"last", end_item, .variant = SIDE_RIGHT},
    {"reverse", .run = reverse},
    {"join", join, .parameters = {"d", "attribute"}},
    {"items", .run = items_filter},
    {"sort", sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", sort_dict, .parameters = {"case_sensitive", "by", "reverse"}},
    {"unique", unique, .parameters = {"case_sensitive", "attribute"}},
    {"min", extreme, {"case_sensitive", "attribute"}, .variant = OPERATION_LESS},
    {"max", extreme, {"case_sensitive", "attribute"}, .variant = OPERATION_GREATER},
    {"sum", sum, .parameters = {"attribute", "start"}},
    {"map", map, .is_variadic = true},
    {"select", select_items, .is_variadic = true},
    {"reject", select_items, .is_variadic = true, .variant = REJECTS},
    {"selectattr", select_items, .is_variadic = true, .variant = BY_ATTRIBUTE},
    {"rejectattr", select_items, .is_variadic = true, .variant = BY_ATTRIBUTE | REJECTS},
    {"default", with_default, .parameters = {"default_value", "boolean"}},
    {"d", with_default, .parameters = {"default_value", "boolean"}},
    {0},
};
