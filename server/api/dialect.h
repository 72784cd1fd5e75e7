/* One wire format for generation. It reads a body into the internal request, and spells the output
 * pipeline's events. A stream is spelled as server-sent events while it runs; a reply that is not
 * streamed is the same events, kept by the writer until the end. */
#pragma once

#include "server/api/output.h"

struct usage {
    uint64_t prompt_tokens, completion_tokens;
    uint64_t cached_tokens; /* of the prompts, for the first choice of each */
    uint64_t reasoning_tokens;
};

/* The first member of a dialect's own writer. */
struct writer {
    const struct request *request;
    const struct served_model *model;
    size_t kept_bytes;
};

/* A writer that runs out of memory sets `out->failed`. */
struct dialect {
    /* On a worker. `request` starts zeroed, and is the caller's to free whatever happens. */
    bool (*read)(struct request *request, const json_t *body, const struct served_model *model,
                 uint64_t random_seed, struct refusal *refusal);

    /* NULL if memory ran out. The writer borrows the request and the model. */
    struct writer *(*open)(const struct request *request, const struct served_model *model,
                           const char *request_id);
    void (*write_event)(struct writer *writer, const struct output_event *event,
                        const struct usage *usage, struct buffer *out);
    void (*write_end)(struct writer *writer, const struct usage *usage, struct buffer *out);
    /* Ends a stream in place of `write_end`. */
    void (*write_stream_error)(struct writer *writer, const struct refusal *refusal,
                               struct buffer *out);
    void (*close)(struct writer *writer);
};
