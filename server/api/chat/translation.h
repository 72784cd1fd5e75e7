/* Builds the body of a chat from that of another dialect. */
#pragma once

#include "server/api/fields.h"

struct translation {
    /* It starts as a copy of the original, so that sampling fields and extensions pass through, but
     * with empty `messages` and `tools`, and no `tool_choice`. */
    json_t *chat;
    json_t *messages, *tools; /* those in `chat` */
    const char *source;       /* the field that holds the original's turns */
    struct refusal *refusal;
};

/* The caller owns `translation->chat`, even after a refusal. */
MUST_USE bool translation_begin(struct translation *translation, const json_t *body,
                                const char *source, struct refusal *refusal);

/* `content` is a string, a list of text parts, or NULL. */
MUST_USE bool translation_add_message(struct translation *translation, const char *role,
                                      const json_t *content);
MUST_USE bool translation_add_result(struct translation *translation, const json_t *call_id,
                                     const json_t *content);

/* Reasoning begins a turn of the assistant's, which one answer and any calls then join. A call
 * takes over `name` and `arguments`. */
MUST_USE bool translation_add_reasoning(struct translation *translation, const json_t *content);
MUST_USE bool translation_add_answer(struct translation *translation, const json_t *content);
MUST_USE bool translation_add_call(struct translation *translation, const json_t *id, json_t *name,
                                   json_t *arguments);

/* Takes `description` and `strict` from `tool`. Takes over `name`. */
MUST_USE bool translation_add_tool(struct translation *translation, json_t *name,
                                   const json_t *tool, const json_t *parameters);
/* Sets a field of the chat, unless `value` is NULL. */
MUST_USE bool translation_set(struct translation *translation, const char *key,
                              const json_t *value);
/* Sets `response_format` from {"type": "json_schema", "schema": ...} and the like, or NULL. */
MUST_USE bool translation_set_format(struct translation *translation, const json_t *format);
