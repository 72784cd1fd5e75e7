/* Reading a conversation's messages. What is missing, or of another type, reads as empty. */
#pragma once

#include "base/json_fields.h"

static inline bool is_instruction(const json_t *message)
{
    return field_is(message, "role", "system") || field_is(message, "role", "developer");
}

static inline size_t count_opening_instructions(const json_t *messages)
{
    size_t count = 0;
    while (is_instruction(json_array_get(messages, count)))
        count++;
    return count;
}

/* A call's arguments as the client has them, or "{}" if that is nothing. */
static inline struct text call_arguments(const json_t *call)
{
    struct text arguments = field_text(json_object_get(call, "function"), "arguments");
    return strspn(arguments.data, " \t\r\n") == arguments.length ? text_of("{}") : arguments;
}
