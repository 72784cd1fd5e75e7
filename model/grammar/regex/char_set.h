/* Sets of code points, as buffers of `struct range`. */
#pragma once

#include "model/grammar/char_dfa.h"

void char_set_add(struct buffer *set, struct range range, struct work *work);
/* Sorts the ranges, and joins those that touch. */
void char_set_tidy(struct buffer *set, struct work *work);
/* Leaves the set tidy. */
void char_set_invert(struct buffer *set, struct work *work);

/* ECMAScript and Python disagree on \d, \s, \w and ".". A strict class has only what both put in
 * it, and a generous one all that either does. `name` is one of "dDsSwW.". */
void char_set_add_class(struct buffer *set, char name, bool is_generous, struct work *work);
