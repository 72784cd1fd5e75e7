/* One HTTP request while the API has it: its id, the headers of its response, and its log line.
 * Each way to answer logs the call and ends it; the connection is then no longer ours. */
#pragma once

#include "server/api/dialect.h"
#include "server/http/http.h"

enum { MAX_REQUEST_ID_BYTES = 128 };

struct call {
    struct http_connection *connection;
    char id[MAX_REQUEST_ID_BYTES + 1]; /* needs no escaping in JSON, a header or the log */
    char summary[96];                  /* "POST /v1/completions" */
    struct buffer headers;
    uint64_t start_ns, first_token_ns;
    struct usage usage;
    uint64_t *dropped_log_lines; /* shared by all calls */
    refusal_writer *write_refusal;
    bool is_streaming;
    bool is_unlogged;
};

/* Takes the client's X-Request-Id if it is harmless, and otherwise makes one of `random`. */
void call_begin(struct call *call, struct http_connection *connection,
                const struct http_request *request, uint64_t random, uint64_t *dropped_log_lines);
void call_add_header(struct call *call, const char *name, struct text value);

void call_respond_as(struct call *call, int status, const char *content_type,
                     const struct buffer *body);
void call_respond(struct call *call, int status, const struct buffer *json);
void call_refuse(struct call *call, struct refusal refusal);
void call_begin_stream(struct call *call);
/* `status` is for the log: the client has had its 200. */
void call_end_stream(struct call *call, int status, const struct buffer *events);
/* After the connection's `stop`. */
void call_abandon(struct call *call);
