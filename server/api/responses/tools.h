/* The tools of the Responses API, as a chat's functions. Those in a namespace get its name before
 * their own. A custom tool, which takes free text, becomes a function of one string. */
#pragma once

#include "server/api/chat/translation.h"

#define CUSTOM_TOOL_PARAMETER "input"

/* Translates `tools` and `tool_choice`. Fills `origins`: see `struct request`. */
MUST_USE bool translate_tools(struct translation *translation, const json_t *body, json_t *origins);

/* For a tool or a call, with the namespace that it is in or NULL. A new reference, or NULL. */
json_t *function_name_of(const json_t *item, const json_t *namespace);
