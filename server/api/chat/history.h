/* Reads a chat's `messages` into the form of model/chat/conversation.h. */
#pragma once

#include "server/api/fields.h"

/* The caller owns `*messages`, even after a refusal. */
MUST_USE bool read_history(const json_t *body, json_t **messages, struct refusal *refusal);

/* Sets `message[key]` to one string. `content` is NULL, a string, or a list of text parts, which
 * get a line break between them. Any other part is refused by its type, under the field `name`, but
 * in a tool's message a note takes its place. */
MUST_USE bool put_content(json_t *message, const char *key, const json_t *content, const char *name,
                          struct refusal *refusal);
