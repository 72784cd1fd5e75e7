#include "model/json_pointer.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>

/* Reads one step, and returns where the next starts. */
static const char *read_step(const char *at, struct buffer *step)
{
    step->length = 0;
    for (at++; *at && *at != '/'; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else if (byte == '~' && (at[1] == '0' || at[1] == '1')) {
            byte = *++at == '0' ? '~' : '/';
        }
        buffer_append(step, &byte, 1);
    }
    buffer_append(step, "", 1);
    return at;
}

static const json_t *take_step(const json_t *value, const char *step)
{
    if (!json_is_array(value)) return json_object_get(value, step);
    char *end;
    size_t index = strtoul(step, &end, 10);
    return isdigit((uint8_t)*step) && !*end ? json_array_get(value, index) : NULL;
}

bool json_pointer_is_local(const char *reference)
{
    return reference[0] == '#' && (!reference[1] || reference[1] == '/');
}

const json_t *json_pointer_follow(const json_t *root, const char *reference, struct buffer *scratch)
{
    if (!json_pointer_is_local(reference)) return NULL;
    const json_t *target = root;
    for (const char *at = reference + 1; *at && target;) {
        at = read_step(at, scratch);
        target = scratch->failed ? NULL : take_step(target, scratch->data);
    }
    return target;
}
