/* Why a request failed, for the client. Its message may quote the request, so it is never logged.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* In tokens. `prompt` is 0 if it was refused unread. */
struct overflow {
    uint64_t prompt, reply, context;
};

#define OVERFLOW_CODE "context_length_exceeded"

struct refusal {
    int status;
    const char *field, *code; /* string literals, or NULL */
    struct overflow overflow; /* only with OVERFLOW_CODE */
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

typedef void refusal_writer(const struct refusal *refusal, struct buffer *out);

/* As OpenAI's error object. */
refusal_writer refusal_write;
