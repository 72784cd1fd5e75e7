/* A short list of borrowed names, as an option gives them. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum { MAX_NAMES = 64 };

struct name_list {
    struct text names[MAX_NAMES];
    uint32_t count;
};

static inline bool name_list_has(const struct name_list *list, struct text name)
{
    for (uint32_t i = 0; i < list->count; i++)
        if (text_equal(list->names[i], name)) return true;
    return false;
}

/* For a list that is one string, such as "cpu,cpuacct". */
static inline bool joined_names_have(const char *names, char separator, const char *name)
{
    while (*names) {
        size_t length = strcspn(names, (char[]){separator, '\0'});
        if (text_equal((struct text){names, length}, text_of(name))) return true;
        names += length + (names[length] == separator);
    }
    return false;
}
