/* Walking over UTF-8, with Python's idea of white space. Offsets are in bytes. */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct character {
    int32_t code;
    unsigned length;
};

enum sides { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDES_BOTH = SIDE_LEFT | SIDE_RIGHT };

/* `offset` is less than the length. */
struct character character_at(struct text text, size_t offset);
/* `offset` is more than 0. */
struct character character_before(struct text text, size_t offset);
/* The UTF-8 of `code`, which borrows `bytes`. */
struct text character_encode(int32_t code, char bytes[4]);
bool character_is_space(int32_t code);
struct text characters_strip_space(struct text text, enum sides sides);
