/* Why a request failed, for the client. Its message may quote the request, so it is never logged.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct refusal {
    int status;
    const char *field, *code; /* string literals, or NULL */
    struct error error;
};

#define NO_MEMORY_MESSAGE "the server has no memory to spare for this request now"

/* Each is false, for `return REFUSE(...)`. */
#define REFUSE_WITH(refusal, status_, field_, code_, ...)                                          \
    ((refusal)->status = (status_), (refusal)->field = (field_), (refusal)->code = (code_),        \
     FAIL(&(refusal)->error, __VA_ARGS__))
#define REFUSE(refusal, field, ...) REFUSE_WITH(refusal, 400, field, NULL, __VA_ARGS__)
#define REFUSE_NO_MEMORY(refusal) REFUSE_WITH(refusal, 503, NULL, NULL, NO_MEMORY_MESSAGE)

struct refusal refusal_of(int status, const char *message);

/* As OpenAI's error object. */
void refusal_write(const struct refusal *refusal, struct buffer *out);
