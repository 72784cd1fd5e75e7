/* An HTTP/1.1 server on one libuv loop. It frames requests and responses and enforces the limits;
 * what they mean is the handler's business. A connection has one request with the handler at a
 * time, so pipelined requests are answered in order. No function here calls back before it returns.
 */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "base/buffer.h"
#include "base/error.h"

struct http_listener;
struct http_connection;

struct http_limits {
    uint32_t max_connections;
    uint64_t max_head_bytes, max_body_bytes;
    uint64_t max_unsent_bytes;   /* a connection with more is congested */
    uint64_t max_buffered_bytes; /* shared by the connections that hold more than a little */
    uint64_t head_timeout_ms;    /* for the whole head */
    uint64_t body_timeout_ms;    /* between two pieces of the body */
    uint64_t idle_timeout_ms;    /* between two requests */
    uint64_t stall_timeout_ms;   /* how far a client may fall behind in reading */
    uint64_t filler_interval_ms; /* of silence in a stream */
};

/* Valid until the handler returns. */
struct http_request {
    const char *method;
    const char *path;      /* without the query */
    struct buffer headers; /* for http_request_header() */
    struct buffer body;    /* the handler may take it, leaving an empty one */
    bool is_surplus;       /* its connection is past the limit, and closes after the response */
    /* If not 0, the request was cut short, and the handler should answer with this status. */
    int fault_status;
    struct error fault;
};

struct http_handler {
    /* Sees the head of a request that has a body. If it says no, the request is handled at once,
     * with an empty body, and is the last on its connection. */
    bool (*wants_body)(void *context, const struct http_request *request);
    /* Must answer, at once or later, with http_respond() or with a stream. */
    void (*handle)(void *context, struct http_connection *connection, struct http_request *request);
    void *context;
};

/* Whoever answers later. It is forgotten when the response ends. */
struct http_producer {
    void (*proceed)(struct http_producer *producer); /* the congestion is over */
    void (*stop)(struct http_producer *producer);    /* the connection is gone: do not use it */
};

/* Binds and listens. Clients wait in the kernel's queue until the loop runs. The loop must run once
 * more after a failure, as after http_listener_free(). */
struct http_listener *http_listen(uv_loop_t *loop, const char *host, uint32_t port,
                                  const struct http_limits *limits, struct http_handler handler,
                                  struct error *error);
/* "http://127.0.0.1:8000", with the port that was really bound. */
const char *http_listener_url(const struct http_listener *listener);
/* Stops listening, and closes each connection as soon as it has no request. */
void http_listener_drain(struct http_listener *listener);
void http_listener_close_connections(struct http_listener *listener);
bool http_listener_is_empty(const struct http_listener *listener);
/* The listener must be empty. Its memory goes when the loop next runs. */
void http_listener_free(struct http_listener *listener);

/* The value of the first header with this name in any case, or NULL. */
const char *http_request_header(const struct http_request *request, const char *name);

void http_set_producer(struct http_connection *connection, struct http_producer *producer);
/* Declares how much memory the handler now holds for this request, and how much more it is about to
 * send. False if that does not fit in the shared budget. */
MUST_USE bool http_hold(struct http_connection *connection, size_t held_bytes,
                        size_t outgoing_bytes);
/* The same for work that has begun, which is refused only at twice the budget. */
MUST_USE bool http_overdraw(struct http_connection *connection, size_t held_bytes,
                            size_t outgoing_bytes);
/* Whether so much would fit in the budget if no other connection drew on it. */
bool http_could_ever_hold(const struct http_connection *connection, size_t bytes);

/* `headers` are whole lines, each with its CRLF. After http_respond() or http_stream_end() the
 * connection is no longer the handler's. */
void http_respond(struct http_connection *connection, int status, struct text headers,
                  struct text body);
/* `filler` is a string literal, sent between writes whenever the stream has been silent for long.
 */
void http_stream_begin(struct http_connection *connection, struct text headers, const char *filler);
/* One write. False if the connection is congested: produce no more until `proceed`. */
MUST_USE bool http_stream_write(struct http_connection *connection, struct text data);
void http_stream_end(struct http_connection *connection, struct text data);
/* Gives up without an answer, which also gives the connection back. */
void http_abort(struct http_connection *connection);
