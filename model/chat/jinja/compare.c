#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

static bool are_whole(struct value left, struct value right)
{
    return (left.kind & KINDS_WHOLE) && (right.kind & KINDS_WHOLE);
}

static bool are_numbers(struct value left, struct value right)
{
    return (left.kind & KINDS_NUMBER) && (right.kind & KINDS_NUMBER);
}

/* The length of the shorter list, if they do not differ before. */
static size_t first_difference(struct job *job, struct value left, struct value right)
{
    size_t index = 0, length = MIN(left.length, right.length);
    while (index < length && value_equals(job, list_item(left, index), list_item(right, index)))
        index++;
    return index;
}

static bool has_entries_of(struct job *job, struct value dict, struct value other)
{
    for (size_t i = 0; i < other.length; i++) {
        const struct value *value = dict_find(job, dict, other.entries[i].key);
        if (!value || !value_equals(job, *value, other.entries[i].value)) return false;
    }
    return true;
}

static bool collections_are_equal(struct job *job, struct value left, struct value right)
{
    job_descend(job);
    bool is_equal = left.kind == KIND_DICT ? has_entries_of(job, left, right)
                                           : first_difference(job, left, right) == left.length;
    job_ascend(job);
    return is_equal;
}

bool value_equals(struct job *job, struct value left, struct value right)
{
    job_spend(job, 1);
    if (are_whole(left, right)) return left.integer == right.integer;
    if (are_numbers(left, right)) return value_real(left) == value_real(right);
    if (left.kind != right.kind) return false;
    if (left.kind & (KIND_UNDEFINED | KIND_NONE)) return true;
    if (left.length != right.length) return false;
    if (left.kind & (KIND_STRING | KIND_LONG_INTEGER)) {
        job_spend(job, left.length / BYTES_PER_STEP);
        return text_equal(value_text(left), value_text(right));
    }
    if (left.kind & (KINDS_LISTED | KIND_DICT)) return collections_are_equal(job, left, right);
    /* The others are equal only to themselves. Their pointers all lie where `items` does. */
    return left.items == right.items;
}

static bool is_in_order(enum operation operation, double left, double right)
{
    if (operation == OPERATION_LESS) return left < right;
    if (operation == OPERATION_LESS_OR_EQUAL) return left <= right;
    return operation == OPERATION_GREATER ? left > right : left >= right;
}

static bool are_in_order(struct job *job, enum operation operation, struct value left,
                         struct value right)
{
    if (are_whole(left, right))
        return is_in_order(operation, left.integer > right.integer, left.integer < right.integer);
    if (are_numbers(left, right))
        return is_in_order(operation, value_real(left), value_real(right));
    if (left.kind != right.kind || !(left.kind & (KIND_STRING | KINDS_ARRAY))) {
        if (right.kind == KIND_UNDEFINED) value_refuse(job, right, "order");
        if (left.kind == KIND_UNDEFINED) value_refuse(job, left, "order");
        job_fail(job, "cannot order values of types %s and %s", value_type_name(left),
                 value_type_name(right));
    }
    size_t shorter = MIN(left.length, right.length);
    if (left.kind == KIND_STRING) {
        job_spend_bytes(job, shorter);
        int sign = memcmp(left.bytes, right.bytes, shorter); /* UTF-8 keeps the order of codes */
        if (sign != 0) return is_in_order(operation, sign, 0);
    } else {
        size_t index = first_difference(job, left, right);
        if (index < shorter)
            return value_compare(job, operation, list_item(left, index), list_item(right, index));
    }
    return is_in_order(operation, (double)left.length, (double)right.length);
}

static bool is_in(struct job *job, struct value item, struct value container)
{
    if (container.kind == KIND_STRING) {
        value_expect(job, item, KIND_STRING, "search a string for");
        return string_find(job, container, 0, item) != STRING_NOT_FOUND;
    }
    if (container.kind == KIND_DICT) {
        value_expect(job, item, KINDS_KEY, "search a dict for");
        return dict_find(job, container, item) != NULL;
    }
    struct value list = list_of(job, container);
    for (size_t i = 0; i < list.length; i++)
        if (value_equals(job, list_item(list, i), item)) return true;
    return false;
}

bool value_compare(struct job *job, enum operation operation, struct value left, struct value right)
{
    if (operation == OPERATION_EQUAL) return value_equals(job, left, right);
    if (operation == OPERATION_NOT_EQUAL) return !value_equals(job, left, right);
    if (operation == OPERATION_IN) return is_in(job, left, right);
    if (operation == OPERATION_NOT_IN) return !is_in(job, left, right);
    job_descend(job);
    bool holds = are_in_order(job, operation, left, right);
    job_ascend(job);
    return holds;
}
