#include "model/chat/jinja/builtin.h"
#include "model/chat/jinja/collection.h"
#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

static struct value undefined_key(struct value key)
{
    return value_undefined(key.kind == KIND_STRING ? value_text(key) : text_of("element"));
}

/* Returns an absent value if there is none. */
static struct value find_entry(struct job *job, struct value subject, struct value key)
{
    if (subject.kind == KIND_UNDEFINED) value_refuse(job, subject, "look into");
    if (subject.kind == KIND_NAMESPACE) subject = subject.attributes->dict;
    const struct value *found = subject.kind == KIND_DICT ? dict_find(job, subject, key) : NULL;
    return found ? *found : value_of_kind(KIND_ABSENT);
}

static bool has_method(struct value subject, const struct builtin *method)
{
    return method && (method->kinds & subject.kind);
}

static struct value bind_method(struct job *job, struct value subject, const struct builtin *method)
{
    if (!method->run) return value_undefined(text_of(method->name));
    struct value *self = job_allocate(job, 1, sizeof *self);
    *self = subject;
    return (struct value){.kind = KIND_BUILTIN, .builtin = method, .self = self};
}

/* As in Python, `schema.items` is the method even if there is such a key. */
struct value value_attribute(struct job *job, struct value subject, struct value name,
                             const struct builtin *method)
{
    if (has_method(subject, method)) return bind_method(job, subject, method);
    struct value found = find_entry(job, subject, name);
    return found.kind == KIND_ABSENT ? undefined_key(name) : found;
}

static struct value character_by_index(struct job *job, struct value string, struct value index)
{
    size_t start = string_offset(job, string, index.integer);
    bool is_before_first =
        index.integer < 0 && start == 0 && index.integer < -(int64_t)value_length(job, string);
    if (is_before_first || start == string.length) return undefined_key(index);
    return string_part(string, start, start + character_at(value_text(string), start).length);
}

/* As in Jinja, `schema['items']` is the method if there is no such key. */
struct value value_subscript(struct job *job, struct value subject, struct value key)
{
    if ((key.kind & KINDS_WHOLE) && subject.kind == KIND_STRING)
        return character_by_index(job, subject, key);
    if ((key.kind & KINDS_WHOLE) && (subject.kind & KINDS_INDEXED)) {
        size_t index = (size_t)key.integer + (key.integer < 0 ? subject.length : 0);
        return index < subject.length ? list_item(subject, index) : undefined_key(key);
    }
    struct value found = find_entry(job, subject, key);
    if (found.kind != KIND_ABSENT) return found;
    if (key.kind != KIND_STRING) return undefined_key(key);
    const struct builtin *method = builtin_find(job, ROLE_METHOD, value_text(key));
    return has_method(subject, method) ? bind_method(job, subject, method) : undefined_key(key);
}

/* Clamps to the positions where a walk in that direction can start or stop. */
static int64_t slice_bound(int64_t index, int64_t length, int64_t step)
{
    int64_t lowest = step < 0 ? -1 : 0;
    if (index < 0) index += length;
    return MAX(lowest, MIN(index, length + lowest));
}

static struct value slice_list(struct job *job, struct value list, int64_t start, int64_t stop,
                               int64_t step)
{
    start = slice_bound(start, (int64_t)list.length, step);
    stop = slice_bound(stop, (int64_t)list.length, step);
    bool is_empty = step > 0 ? start >= stop : start <= stop;
    size_t count = is_empty ? 0 : (stop - start + (step > 0 ? -1 : 1)) / step + 1;
    return list_slice(job, list, start, step, count);
}

struct value value_slice(struct job *job, struct value subject, struct value start,
                         struct value stop, struct value step)
{
    value_expect(job, subject, KIND_STRING | KINDS_INDEXED, "slice");
    int64_t stride = value_integer_or(job, step, 1);
    if (stride == 0) job_fail(job, "the step of a slice cannot be zero");
    int64_t first = value_integer_or(job, start, stride > 0 ? 0 : INT64_MAX);
    int64_t last = value_integer_or(job, stop, stride > 0 ? INT64_MAX : INT64_MIN);
    if (subject.kind != KIND_STRING) return slice_list(job, subject, first, last, stride);
    if (stride == 1) {
        size_t from = string_offset(job, subject, first);
        size_t to = value_is_given(stop) ? string_offset(job, subject, last) : subject.length;
        return string_part(subject, from, MAX(from, to));
    }
    struct value characters = slice_list(job, list_of(job, subject), first, last, stride);
    struct value slice = string_part(subject, 0, 0);
    for (size_t i = 0; i < characters.length; i++)
        string_append(job, &slice, list_item(characters, i));
    return slice;
}
