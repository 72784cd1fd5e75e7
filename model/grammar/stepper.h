/* Follows all the ways through a grammar at once. Ways that call the same rule at the same byte
 * share one item, whose stack is the set of items to return to. So ambiguity does not multiply with
 * depth. */
#pragma once

#include "model/grammar/graph.h"

enum { NO_CALLERS = NO_ID, SEEN_BUCKETS = 1024 };

/* Has no padding, since arrays of them serve as keys. */
struct item {
    uint32_t node;
    uint32_t callers;          /* an id in `stacks`, or NO_CALLERS */
    struct string_place place; /* outside strings only its count is used: the rule's counter */
};

struct item_list {
    const struct item *items;
    uint32_t count;
};

/* Zeroed but for `grammar` and `work`, it is ready. After the work fails, results are partial. */
struct stepper {
    const struct grammar *grammar;
    struct work *work;
    struct interner stacks; /* arrays of items, whose own callers have lower ids */
    struct buffer reached;  /* the result of the last step: the items that wait for input */
    struct buffer seen, calls, callers, between_bytes; /* scratch */
    uint32_t last_seen[SEEN_BUCKETS];
};

static inline struct item_list item_list_of(const struct buffer *buffer)
{
    if (!buffer->data) return (struct item_list){0};
    return (struct item_list){ELEMENTS(struct item, *buffer), ELEMENT_COUNT(struct item, *buffer)};
}

static inline struct item_list interned_items(const struct interner *interner, uint32_t id)
{
    return (struct item_list){interner_key(interner, id),
                              interner_entry(interner, id)->size / sizeof(struct item)};
}

/* These write `reached`, in which `from` must not lie. */
void stepper_start(struct stepper *stepper);
/* Returns a range of bytes around `byte` that would all reach the same items. */
struct range stepper_take_byte(struct stepper *stepper, struct item_list from, uint8_t byte);
/* Nothing is reached after an end token. */
void stepper_take_token(struct stepper *stepper, struct item_list from, uint32_t token);

/* Drops the stacks that the items in `kept` do not need, and renumbers the others. */
void stepper_drop_stacks(struct stepper *stepper, struct buffer *kept);
void stepper_free(struct stepper *stepper);
