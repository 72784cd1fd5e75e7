#include "model/chat/jinja/collection.h"

#include "model/chat/jinja/marked_string.h"
#include "model/chat/jinja/operators.h"

enum { FIRST_CAPACITY = 4 };

static struct value *items_of(struct store *store)
{
    return (struct value *)store->data;
}

static bool can_grow_in_place(struct value list)
{
    return list.store && !list.is_reversed && list.store->used < list.store->capacity &&
           list.items + list.length == items_of(list.store) + list.store->used;
}

static void move_to_new_store(struct job *job, struct value *list)
{
    size_t capacity = MAX(2 * list->length, FIRST_CAPACITY);
    job_spend(job, list->length);
    struct store *store = job_allocate(job, 1, sizeof *store + capacity * sizeof(struct value));
    *store = (struct store){list->length, capacity};
    for (size_t i = 0; i < list->length; i++)
        items_of(store)[i] = list_item(*list, i);
    list->store = store;
    list->items = items_of(store);
    list->is_reversed = false;
}

void list_append(struct job *job, struct value *list, struct value item)
{
    job_spend(job, 1);
    if (!can_grow_in_place(*list)) move_to_new_store(job, list);
    items_of(list->store)[list->store->used++] = item;
    list->length++;
}

void list_extend(struct job *job, struct value *list, struct value more)
{
    for (size_t i = 0; i < more.length; i++)
        list_append(job, list, list_item(more, i));
}

static struct value list_pair(struct job *job, struct value first, struct value second)
{
    struct value *items = job_allocate(job, 2, sizeof *items);
    items[0] = first;
    items[1] = second;
    return (struct value){.kind = KIND_TUPLE, .length = 2, .items = items};
}

struct value list_slice(struct job *job, struct value list, size_t start, int64_t step,
                        size_t count)
{
    struct value slice = {.kind = list.kind, .is_quoted = list.is_quoted};
    if (count == 0) return slice;
    if (list.kind == KIND_RANGE) {
        slice.integer = list_item(list, start).integer;
        slice.step = list.step * (count > 1 ? step : 1);
        slice.length = count;
    } else if (step == 1 || step == -1) {
        size_t lowest = step == 1 ? start : start + 1 - count;
        slice.items = list.items + (list.is_reversed ? list.length - lowest - count : lowest);
        slice.is_reversed = list.is_reversed != (step == -1);
        slice.store = list.kind == KIND_VIEW ? NULL : list.store;
        slice.length = count;
    } else {
        for (size_t i = 0; i < count; i++)
            list_append(job, &slice, list_item(list, start + i * (size_t)step));
    }
    return slice;
}

struct value list_of(struct job *job, struct value value)
{
    if (value.kind & KINDS_LISTED) return value;
    if (value.kind == KIND_DICT) return dict_list(job, value, DICT_KEYS);
    struct value list = value_of_kind(KIND_LIST);
    if (value.kind == KIND_UNDEFINED) return list;
    value_expect(job, value, KIND_STRING, "iterate over");
    value.is_markup = false;
    for (size_t start = 0, end; start < value.length; start = end) {
        end = start + character_at(value_text(value), start).length;
        list_append(job, &list, string_part(value, start, end));
    }
    return list;
}

struct sorter {
    struct job *job;
    struct value keys;
    enum operation precedes;
    size_t *order, *spare;
};

/* A merge sort, because qsort() is not stable and a failed comparison jumps out of it. */
static void sort_between(const struct sorter *sorter, size_t start, size_t end)
{
    if (end - start < 2) return;
    size_t middle = start + (end - start) / 2, left = start, right = middle;
    sort_between(sorter, start, middle);
    sort_between(sorter, middle, end);
    const size_t *order = sorter->order;
    for (size_t i = start; i < end; i++) {
        bool takes_right =
            left == middle || (right < end && value_compare(sorter->job, sorter->precedes,
                                                            list_item(sorter->keys, order[right]),
                                                            list_item(sorter->keys, order[left])));
        sorter->spare[i] = order[takes_right ? right++ : left++];
    }
    memcpy(sorter->order + start, sorter->spare + start, (end - start) * sizeof *order);
}

struct value list_sort(struct job *job, struct value items, struct value keys, bool is_descending)
{
    size_t *order = job_allocate(job, 2 * items.length, sizeof *order);
    for (size_t i = 0; i < items.length; i++)
        order[i] = i;
    struct sorter sorter = {job, keys, is_descending ? OPERATION_GREATER : OPERATION_LESS, order,
                            order + items.length};
    sort_between(&sorter, 0, items.length);
    struct value sorted = value_of_kind(KIND_LIST);
    for (size_t i = 0; i < items.length; i++)
        list_append(job, &sorted, list_item(items, order[i]));
    return sorted;
}

static struct value *find_in_index(struct job *job, struct value dict, struct value key)
{
    for (size_t low = 0, high = dict.length; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct entry *entry = &dict.entries[dict.sorted[middle].integer];
        if (value_equals(job, entry->key, key)) return &entry->value;
        if (value_compare(job, OPERATION_LESS, entry->key, key))
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

struct value *dict_find(struct job *job, struct value dict, struct value key)
{
    bool is_string = key.kind == KIND_STRING;
    if (dict.sorted) return is_string ? find_in_index(job, dict, key) : NULL;
    job_spend(job, dict.length / 4);
    for (size_t i = 0; i < dict.length; i++) {
        struct entry *entry = &dict.entries[i];
        if (is_string && entry->key.length != key.length) continue;
        if (value_equals(job, entry->key, key)) return &entry->value;
    }
    return NULL;
}

void dict_put(struct job *job, struct value *dict, struct value key, struct value value)
{
    value_expect(job, key, KINDS_KEY, "make a key of");
    struct value *present = dict_find(job, *dict, key);
    if (present) {
        *present = value;
        return;
    }
    /* The capacity is implied: the next power of two. */
    size_t length = dict->length;
    if (length == 0 || (length >= FIRST_CAPACITY && (length & (length - 1)) == 0)) {
        struct entry *entries = job_allocate(job, MAX(2 * length, FIRST_CAPACITY), sizeof *entries);
        if (length > 0) memcpy(entries, dict->entries, length * sizeof *entries);
        dict->entries = entries;
    }
    dict->entries[dict->length++] = (struct entry){key, value};
}

void dict_index(struct job *job, struct value *dict)
{
    struct value positions = {.kind = KIND_RANGE, .length = dict->length, .step = 1};
    dict->sorted = list_sort(job, positions, dict_list(job, *dict, DICT_KEYS), false).items;
}

struct value dict_list(struct job *job, struct value dict, enum dict_part part)
{
    job_spend(job, dict.length);
    struct value *items = job_allocate(job, dict.length, sizeof *items);
    for (size_t i = 0; i < dict.length; i++) {
        const struct entry *entry = &dict.entries[i];
        items[i] = part == DICT_KEYS     ? entry->key
                   : part == DICT_VALUES ? entry->value
                                         : list_pair(job, entry->key, entry->value);
    }
    return (struct value){.kind = KIND_LIST, .length = dict.length, .items = items};
}

void namespace_put(struct job *job, struct attributes *attributes, struct value name,
                   struct value value)
{
    if (name.kind == KIND_STRING && text_starts_with(value_text(name), text_of("_")))
        job_fail(job, "a namespace cannot store '%.*s', which starts with an underscore",
                 SHOWN(value_text(name)));
    size_t length = attributes->dict.length;
    dict_put(job, &attributes->dict, name, value);
    if (attributes->dict.length > length || !(value.kind & (KIND_NONE | KINDS_NUMBER)))
        job_note_change(job, attributes->birth);
}
