/* For targets whose input is a JSON object with a member for each file of a folder. */
#pragma once

#include <jansson.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/files.h"

/* Writes the member `name` of `input`, if it has one: a string as it is, else as JSON. */
static inline void write_member(const char *folder, const json_t *input, const char *name)
{
    const json_t *member = json_object_get(input, name);
    char *text = json_dumps(member, JSON_ENCODE_ANY | JSON_COMPACT);
    if (json_is_string(member))
        file_write(folder, name, json_string_value(member), json_string_length(member));
    else if (text)
        file_write_string(folder, name, text);
    free(text);
}
