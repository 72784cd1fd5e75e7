#include "server/api/stop_strings.h"

#include <stdlib.h>

/* `matched` is less than the string's length. */
static uint16_t extend_match(const struct stop_string *stop, uint16_t matched, char byte)
{
    while (matched > 0 && stop->text.data[matched] != byte)
        matched = stop->fallback[matched - 1];
    return matched + (stop->text.data[matched] == byte);
}

bool stop_strings_add(struct stop_strings *stops, struct text text)
{
    struct stop_string *items = reallocarray(stops->items, stops->count + 1, sizeof *items);
    if (!items) return false;
    stops->items = items;
    uint16_t *fallback = calloc(text.length, sizeof *fallback + 1);
    if (!fallback) return false;
    struct stop_string *stop = &items[stops->count++];
    stop->fallback = fallback;
    stop->text = (struct text){memcpy(fallback + text.length, text.data, text.length), text.length};
    for (size_t i = 1; i < text.length; i++)
        fallback[i] = extend_match(stop, fallback[i - 1], text.data[i]);
    return true;
}

void stop_strings_free(struct stop_strings *stops)
{
    for (uint32_t i = 0; i < stops->count; i++)
        free(stops->items[i].fallback);
    free(stops->items);
    *stops = (struct stop_strings){0};
}

const struct stop_string *stop_strings_advance(const struct stop_strings *stops, uint16_t *matched,
                                               char byte)
{
    const struct stop_string *found = NULL;
    for (uint32_t i = 0; i < stops->count; i++) {
        const struct stop_string *stop = &stops->items[i];
        matched[i] = extend_match(stop, matched[i], byte);
        if (matched[i] < stop->text.length) continue;
        matched[i] = stop->fallback[matched[i] - 1];
        if (!found || stop->text.length > found->text.length) found = stop;
    }
    return found;
}

size_t stop_strings_undecided(const struct stop_strings *stops, const uint16_t *matched)
{
    size_t longest = 0;
    for (uint32_t i = 0; i < stops->count; i++)
        longest = MAX(longest, matched[i]);
    return longest;
}
