/* A conversation's messages in the shape that a Jinja template expects. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Ways in which the messages are changed for a template that would drop or reject them. */
enum template_quirk {
    QUIRK_DEVELOPER_AS_SYSTEM = 1 << 0,
    QUIRK_JOIN_OPENING_SYSTEM = 1 << 1, /* several system turns at the start become one */
    QUIRK_OPENING_SYSTEM_AS_USER = 1 << 2,
    QUIRK_SYSTEM_NEEDS_USER_LAST = 1 << 3, /* the same, unless the last message is a user's */
    QUIRK_LATER_SYSTEM_AS_USER = 1 << 4,
    QUIRK_NO_USER_AFTER_TOOL = 1 << 5, /* so a turn there joins the tool's result */
    QUIRK_ARGUMENTS_AS_TEXT = 1 << 6,
    QUIRK_BAD_ARGUMENTS_AS_TEXT = 1 << 7, /* those that are not a JSON object */
    QUIRK_NULL_BESIDE_CALLS = 1 << 8,     /* so any content is a message of its own */
    QUIRK_SHORT_CALL_IDS = 1 << 9,
    QUIRK_ONE_CALL_A_MESSAGE = 1 << 10,
    QUIRK_LONE_SYSTEM_AS_USER = 1 << 11, /* when there is no other message */
    QUIRK_TURNS_ALTERNATE = 1 << 12,     /* a user speaks first, and no one twice in a row */
    QUIRK_RESULTS_AS_USER = 1 << 13,
    QUIRK_CALLS_AS_TEXT = 1 << 14,
};

/* Returns a new list, or NULL when memory runs out. `roles` is an object that holds each role under
 * its own name, and the messages use those very strings. */
json_t *template_messages(const json_t *messages, unsigned quirks, const json_t *roles);

/* Adds `text` to the content of a message from that list. Fails when memory runs out. */
bool template_message_extend(json_t *message, struct text text);
