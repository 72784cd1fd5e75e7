/* Structured output: from a request's fields to the grammar that its reply must follow. */
#pragma once

#include "server/api/request.h"

/* A zeroed one asks for plain text. */
struct answer_format {
    json_t *schema;
    const char *field; /* that it came from */
    json_t *described; /* NULL, or what the prompt may say of it: see model/chat/conversation.h */
};

/* Reads `response_format`, or one of vLLM's and llama-server's fields for the same. `format` starts
 * zeroed, and must be freed even after a refusal. */
MUST_USE bool read_answer_format(const json_t *body, struct answer_format *format,
                                 struct refusal *refusal);
void answer_format_free(struct answer_format *format);

/* Gives the request a grammar, if the format or the rest of its plan needs one. */
MUST_USE bool constrain_reply(struct request *request, const struct answer_format *format,
                              const struct served_model *model, struct refusal *refusal);
