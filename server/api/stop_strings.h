/* Finds stop strings in text that arrives a byte at a time, by Knuth-Morris-Pratt: no byte is
 * looked at twice, whatever the strings are. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum { MAX_STOP_BYTES = 4096 };

struct stop_string {
    struct text text;
    /* For a match of i + 1 bytes, the longest shorter match that it ends with. The allocation also
     * holds the text. */
    uint16_t *fallback;
};

/* A zeroed one is empty. */
struct stop_strings {
    struct stop_string *items;
    uint32_t count;
};

/* Copies `text`, which has 1 to MAX_STOP_BYTES bytes. False if memory ran out. */
MUST_USE bool stop_strings_add(struct stop_strings *stops, struct text text);
void stop_strings_free(struct stop_strings *stops);

/* `matched` is the state of one search: a count for each string, at first zero. Returns the longest
 * string that ends with this byte, or NULL. */
const struct stop_string *stop_strings_advance(const struct stop_strings *stops, uint16_t *matched,
                                               char byte);
/* How many of the last bytes may yet turn out to be part of a stop string. */
size_t stop_strings_undecided(const struct stop_strings *stops, const uint16_t *matched);
