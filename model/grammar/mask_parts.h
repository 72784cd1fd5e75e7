/* The parts of a mask that take a search of the vocabulary. Each is cached by the items that it
 * depends on. Sliced tokens have no quote, so inside a string they do not depend on its callers. */
#pragma once

#include "model/grammar/walker.h"

enum part {
    PART_STRING_SHORT, /* the sliced tokens that stay well within maxLength, at any count */
    PART_STRING_LONG,  /* the other sliced tokens */
    PART_STRING_SYNTAX,
    PART_QUOTED_SLICES,
    PART_QUOTED_REST,
    PART_OTHER_ITEMS,
    PART_COUNT,
};

/* Zeroed but for the walker's stepper, it is ready. */
struct mask_parts {
    struct walker walker;
    struct buffer items[PART_COUNT];
    struct interner cached[PART_COUNT]; /* arrays of items; a value is an index in `masks` */
    struct buffer masks;
};

void mask_parts_add_item(struct mask_parts *parts, struct item item);
/* Adds to the mask the textual tokens that the items allow, and drops the items. */
void mask_parts_write(struct mask_parts *parts, uint32_t *mask);
/* Room for a mask until the next call, or NULL. */
uint32_t *mask_parts_scratch(struct mask_parts *parts);
/* Needed when the stepper's stacks are renumbered. */
void mask_parts_forget(struct mask_parts *parts);
void mask_parts_free(struct mask_parts *parts);
