/* Finds out what a template would drop or reject, by rendering small conversations with it. */
#pragma once

#include "model/chat/chat_template.h"

/* Sets the quirks of a template compiled from `source`, for conversations with or without tools.
 * Fails only when memory runs out. */
MUST_USE bool template_find_quirks(struct chat_template *template, struct text source,
                                   bool has_tools, struct error *error);
