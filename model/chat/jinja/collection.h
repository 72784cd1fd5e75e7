/* Lists and dicts. A list is built by appending to value_of_kind(KIND_LIST), or another listed
 * kind but a range or a view; that never changes another value that shares its items. */
#pragma once

#include "model/chat/jinja/value.h"

/* `list` is of KINDS_LISTED, and `index` is less than its length. */
static inline struct value list_item(struct value list, size_t index)
{
    if (list.kind == KIND_RANGE) return value_integer(list.integer + (int64_t)index * list.step);
    return list.items[list.is_reversed ? list.length - 1 - index : index];
}

void list_append(struct job *job, struct value *list, struct value item);
void list_extend(struct job *job, struct value *list, struct value more);
/* `count` items from `start` on, `step` apart. Copies nothing if the step is 1 or -1. */
struct value list_slice(struct job *job, struct value list, size_t start, int64_t step,
                        size_t count);
/* What a loop over `value` visits, as one of KINDS_LISTED. */
struct value list_of(struct job *job, struct value value);
/* A list of the items in the order of their keys, which is stable. */
struct value list_sort(struct job *job, struct value items, struct value keys, bool is_descending);

/* NULL if there is no such key. */
struct value *dict_find(struct job *job, struct value dict, struct value key);
/* Changes `dict` in place. It began as value_of_kind(KIND_DICT), and has no copy. */
void dict_put(struct job *job, struct value *dict, struct value key, struct value value);
/* Makes dict_find() logarithmic. All keys are strings, and no more will be put. */
void dict_index(struct job *job, struct value *dict);

enum dict_part { DICT_KEYS, DICT_VALUES, DICT_ITEMS };
/* A list of the keys, the values or the pairs. */
struct value dict_list(struct job *job, struct value dict, enum dict_part part);

void namespace_put(struct job *job, struct attributes *attributes, struct value name,
                   struct value value);
