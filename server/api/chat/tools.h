/* Reads a chat's `tools`, `tool_choice` and `parallel_tool_calls`. */
#pragma once

#include "model/chat/reply/form.h"
#include "server/api/fields.h"

/* Sets the plan's members on calls; its `functions` are the caller's, even after a refusal.
 * `*shown` borrows from the body the tools that go in the prompt, or is NULL. */
MUST_USE bool read_tools(const json_t *body, struct reply_plan *plan, const json_t **shown,
                         struct refusal *refusal);
