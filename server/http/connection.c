/* A connection's life: reading, handing requests over one at a time, deadlines and closing. */
#include "server/http/connection.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>

enum {
    /* A connection may hold this much outside the shared budget, so that large requests cannot
     * crowd out ordinary ones. */
    UNCHARGED_BYTES = 128 * 1024,
    /* The kernel would take megabytes, which hides both a slow reader and its progress. */
    KERNEL_UNSENT_BYTES = 64 * 1024,
    LINGER_MS = 2000,
    /* Past the limit, so many are still read, to be refused or to have their health check. */
    MAX_SURPLUS_CONNECTIONS = 128,
};

static int descriptor_of(struct http_connection *connection)
{
    uv_os_fd_t descriptor = -1;
    uv_fileno((uv_handle_t *)&connection->socket, &descriptor);
    return descriptor;
}

void connection_await(struct http_connection *connection, enum connection_state state,
                      uint64_t timeout_ms)
{
    connection->state = state;
    connection->read_deadline_ms = connection_now_ms(connection) + timeout_ms;
}

static size_t chargeable(size_t bytes)
{
    return bytes - MIN(bytes, UNCHARGED_BYTES);
}

void connection_charge(struct http_connection *connection, size_t held_bytes, size_t outgoing_bytes)
{
    size_t unsent_bytes = outgoing_bytes + connection->writing.length + connection->waiting.length;
    /* Apart, so that a running stream's charge does not change with each chunk. */
    size_t charge = chargeable(held_bytes) + chargeable(unsent_bytes);
    connection->listener->buffered_bytes += charge - connection->charged_bytes;
    connection->charged_bytes = charge;
}

static bool hold_within(struct http_connection *connection, size_t held_bytes,
                        size_t outgoing_bytes, uint64_t limit)
{
    size_t charged_before = connection->charged_bytes;
    connection_charge(connection, held_bytes, outgoing_bytes);
    return connection->charged_bytes <= charged_before ||
           connection->listener->buffered_bytes <= limit;
}

bool http_hold(struct http_connection *connection, size_t held_bytes, size_t outgoing_bytes)
{
    return hold_within(connection, held_bytes, outgoing_bytes,
                       connection->listener->limits.max_buffered_bytes);
}

bool http_overdraw(struct http_connection *connection, size_t held_bytes, size_t outgoing_bytes)
{
    return hold_within(connection, held_bytes, outgoing_bytes,
                       2 * connection->listener->limits.max_buffered_bytes);
}

bool http_could_ever_hold(const struct http_connection *connection, size_t bytes)
{
    return chargeable(bytes) <= connection->listener->limits.max_buffered_bytes;
}

static void release_charge(struct http_connection *connection)
{
    connection->listener->buffered_bytes -= connection->charged_bytes;
    connection->charged_bytes = 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct http_connection *connection = handle->data;
    if (connection->producer) connection->producer->stop(connection->producer);
    release_charge(connection);
    LIST_REMOVE(connection, link);
    connection->listener->connection_count--;
    parser_reset(connection);
    buffer_free(&connection->pipelined);
    buffer_free(&connection->writing);
    buffer_free(&connection->waiting);
    free(connection);
}

void connection_close(struct http_connection *connection)
{
    if (connection->state == CONNECTION_CLOSED) return;
    connection->state = CONNECTION_CLOSED;
    uv_close((uv_handle_t *)&connection->socket, on_closed);
}

static void hand_over_request(struct http_connection *connection)
{
    const struct http_handler *handler = &connection->listener->handler;
    handler->handle(handler->context, connection, &connection->request);
    parser_reset(connection);
}

/* Parses at most one request, so that a client that pipelines takes turns with the others. Returns
 * how much of `input` it used. */
static size_t take_input(struct http_connection *connection, struct text input)
{
    size_t used = parser_feed(connection, input);
    if (connection->state == CONNECTION_ANSWERING) hand_over_request(connection);
    return used;
}

static void keep_for_later(struct http_connection *connection, const char *data, size_t length)
{
    buffer_append(&connection->pipelined, data, length);
    if (connection->pipelined.failed) {
        connection_close(connection);
    } else if (connection->pipelined.length >= READ_BYTES) {
        connection->reads_paused = true;
        uv_read_stop(connection_stream(connection));
    }
}

static void on_allocate(uv_handle_t *handle, size_t suggested_bytes, uv_buf_t *space)
{
    (void)suggested_bytes;
    struct http_connection *connection = handle->data;
    *space = uv_buf_init(connection->listener->read_space, READ_BYTES);
}

/* Reading goes on during a response, because that is how a disconnect shows. */
static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *space)
{
    struct http_connection *connection = stream->data;
    if (count < 0) connection_close(connection);
    if (count <= 0) return;
    if (connection->state == CONNECTION_LINGERING) {
        connection_await(connection, CONNECTION_LINGERING, LINGER_MS);
        return;
    }
    size_t used = 0;
    if (connection->state < CONNECTION_ANSWERING)
        used = take_input(connection, (struct text){space->base, count});
    if (connection->keep_alive && connection->state != CONNECTION_CLOSED)
        keep_for_later(connection, space->base + used, count - used);
}

static void resume_reads(struct http_connection *connection)
{
    if (!connection->reads_paused || connection->pipelined.length >= READ_BYTES) return;
    connection->reads_paused = false;
    uv_read_start(connection_stream(connection), on_allocate, on_read);
}

void connection_response_sent(struct http_connection *connection)
{
    struct buffer *pipelined = &connection->pipelined;
    release_charge(connection);
    buffer_free(&connection->writing);
    buffer_free(&connection->waiting);
    connection->lag_ms = 0;
    if (connection->keep_alive && !connection->listener->draining) {
        connection_await(connection, CONNECTION_IDLE, connection->listener->limits.idle_timeout_ms);
        buffer_remove_front(pipelined, take_input(connection, buffer_text(pipelined)));
        if (pipelined->length == 0) buffer_free(pipelined);
    } else {
        shutdown(descriptor_of(connection), SHUT_WR);
        connection_await(connection, CONNECTION_LINGERING, LINGER_MS);
        connection->linger_end_ms = connection_now_ms(connection) +
                                    MAX(LINGER_MS, connection->listener->limits.body_timeout_ms);
        buffer_free(pipelined);
    }
    resume_reads(connection);
}

static bool client_has_hung_up(struct http_connection *connection)
{
    struct pollfd watch = {.fd = descriptor_of(connection), .events = POLLRDHUP};
    return poll(&watch, 1, 0) > 0;
}

void connection_check_deadlines(struct http_connection *connection)
{
    bool is_late = connection_now_ms(connection) >= connection->read_deadline_ms;
    switch (connection->state) {
    case CONNECTION_READING_HEAD:
    case CONNECTION_READING_BODY:
        if (!is_late) break;
        parser_fail(connection, 408, "the request did not arrive in time");
        hand_over_request(connection);
        break;
    case CONNECTION_ANSWERING:
    case CONNECTION_FLUSHING:
        if (response_has_stalled(connection) ||
            (connection->reads_paused && client_has_hung_up(connection)))
            connection_close(connection);
        else
            response_fill_silence(connection);
        break;
    case CONNECTION_IDLE:
        if (is_late) connection_close(connection);
        break;
    case CONNECTION_LINGERING:
        if (is_late || connection_now_ms(connection) >= connection->linger_end_ms)
            connection_close(connection);
        break;
    case CONNECTION_CLOSED:
        break;
    }
}

static bool start_reading(struct http_connection *connection)
{
    uv_stream_t *stream = connection_stream(connection);
    if (uv_accept((uv_stream_t *)&connection->listener->socket, stream) != 0) return false;
    int unsent_bytes = KERNEL_UNSENT_BYTES;
    setsockopt(descriptor_of(connection), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_bytes,
               sizeof unsent_bytes);
    uv_tcp_nodelay(&connection->socket, true);
    return uv_read_start(stream, on_allocate, on_read) == 0;
}

bool connection_accept(struct http_listener *listener)
{
    struct http_connection *connection = calloc(1, sizeof *connection);
    if (!connection) return false;
    connection->listener = listener;
    uv_tcp_init(listener->socket.loop, &connection->socket);
    connection->socket.data = connection;
    LIST_INSERT_HEAD(&listener->connections, connection, link);
    listener->connection_count++;
    parser_init(connection);
    connection_await(connection, CONNECTION_IDLE, listener->limits.head_timeout_ms);

    uint32_t limit = listener->limits.max_connections;
    connection->request.is_surplus = listener->connection_count > limit;
    if (!start_reading(connection) || listener->connection_count > limit + MAX_SURPLUS_CONNECTIONS)
        connection_close(connection);
    return true;
}
