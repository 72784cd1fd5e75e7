/* What the files of this folder share. */
#pragma once

#include <llhttp.h>
#include <sys/queue.h>

#include "server/http/http.h"

enum {
    READ_BYTES = 64 * 1024,
    SLOWEST_BYTES_PER_MS = 8, /* of a client that draws on the shared budget */
};

struct http_listener {
    uv_tcp_t socket;
    uv_timer_t sweep; /* enforces every connection's deadlines */
    unsigned open_handles;
    struct http_limits limits;
    struct http_handler handler;
    LIST_HEAD(, http_connection) connections;
    uint32_t connection_count;
    size_t buffered_bytes;
    bool draining, accept_is_owed;
    char url[80];
    char read_space[READ_BYTES]; /* a read is parsed or copied before the next one */
};

/* In the order in which a request passes through them. */
enum connection_state {
    CONNECTION_IDLE,
    CONNECTION_READING_HEAD,
    CONNECTION_READING_BODY,
    CONNECTION_ANSWERING, /* the handler has the request */
    CONNECTION_FLUSHING,  /* the response is whole, but not all sent */
    CONNECTION_LINGERING, /* input is discarded, since closing on it would reset the response */
    CONNECTION_CLOSED,
};

struct http_connection {
    uv_tcp_t socket;
    struct http_listener *listener;
    LIST_ENTRY(http_connection) link;
    enum connection_state state;
    uint64_t read_deadline_ms; /* in the states that wait for the client */
    uint64_t linger_end_ms;    /* however much the client still sends */
    size_t charged_bytes;      /* its share of the listener's buffered_bytes */

    llhttp_t parser;
    struct buffer pipelined; /* read while an earlier request was being answered */
    bool reads_paused;
    size_t head_bytes;
    struct buffer target;
    struct http_request request;
    bool keep_alive, is_head, is_http_1_0;

    struct http_producer *producer;
    const char *filler; /* while a stream is open */
    uv_write_t write;
    struct buffer writing; /* libuv's, while `is_writing` */
    struct buffer waiting; /* goes next */
    bool is_writing, is_congested;
    uint64_t last_write_ms, last_check_ms;
    size_t last_queue_bytes; /* what libuv had left to write at the last check */
    double lag_ms;           /* how far the client's reading has fallen behind */
};

static inline uv_stream_t *connection_stream(struct http_connection *connection)
{
    return (uv_stream_t *)&connection->socket;
}

static inline uint64_t connection_now_ms(const struct http_connection *connection)
{
    return uv_now(connection->socket.loop);
}

/* connection.c */
/* False if memory ran out; libuv then accepts no other until this one has been. */
MUST_USE bool connection_accept(struct http_listener *listener);
/* Enters a state that waits for the client, for at most `timeout_ms`. */
void connection_await(struct http_connection *connection, enum connection_state state,
                      uint64_t timeout_ms);
/* Counts these and what is unsent against the shared budget, in place of the last count. */
void connection_charge(struct http_connection *connection, size_t held_bytes,
                       size_t outgoing_bytes);
void connection_check_deadlines(struct http_connection *connection);
/* Goes on to the next request, or closes. */
void connection_response_sent(struct http_connection *connection);
void connection_close(struct http_connection *connection);

/* parser.c */
void parser_init(struct http_connection *connection);
/* Returns how much of `input` it used. It stops after a request that is whole or has a fault, and
 * leaves the connection in CONNECTION_ANSWERING. */
size_t parser_feed(struct http_connection *connection, struct text input);
PRINTF_LIKE(3)
void parser_fail(struct http_connection *connection, int status, const char *format, ...);
/* Frees the request and gets ready for the next. */
void parser_reset(struct http_connection *connection);

/* response.c */
void response_send_continue(struct http_connection *connection);
void response_fill_silence(struct http_connection *connection);
bool response_has_stalled(struct http_connection *connection);
