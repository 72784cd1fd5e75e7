/* Simpler conversations, for templates that know little but users and assistants who take turns.
 * Each function takes a conversation's messages and returns a new list of the same kind, or NULL
 * when memory runs out. */
#pragma once

#include <jansson.h>

#define PARAGRAPH_BREAK "\n\n"

/* Calls become the assistant's text and results a user's, as far as `quirks` ask for it. */
json_t *turns_with_tools_as_text(const json_t *messages, unsigned quirks);

/* Assistant's messages in a row become one. */
json_t *turns_with_replies_joined(const json_t *messages);
