/* Frames responses and writes them, with one write in flight on a connection. */
#include <time.h>

#include "server/http/connection.h"

/* However large a write is, the client has so many stall timeouts to read it. */
enum { TIMEOUTS_PER_WRITE = 10 };

static const struct {
    int status;
    const char *phrase;
} PHRASES[] = {
    {200, "OK"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {413, "Content Too Large"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {503, "Service Unavailable"},
};

static const char *phrase_of(int status)
{
    for (size_t i = 0; i < COUNT_OF(PHRASES); i++)
        if (PHRASES[i].status == status) return PHRASES[i].phrase;
    return "";
}

static size_t queued_bytes(struct http_connection *connection)
{
    return uv_stream_get_write_queue_size(connection_stream(connection));
}

static bool is_over_unsent_limit(struct http_connection *connection)
{
    return queued_bytes(connection) + connection->waiting.length >
           connection->listener->limits.max_unsent_bytes;
}

/* A reply that draws on the shared budget earns its time by the byte, and the larger it is the less
 * a byte earns. Otherwise a trickle could hold that memory for hours. */
static double earned_ms(const struct http_connection *connection, size_t sent_bytes)
{
    if (connection->charged_bytes == 0) return sent_bytes > 0 ? connection->lag_ms : 0;
    double whole_ms = (double)connection->listener->limits.stall_timeout_ms * TIMEOUTS_PER_WRITE;
    double bytes_per_ms = MAX(SLOWEST_BYTES_PER_MS, (double)connection->writing.length / whole_ms);
    return (double)sent_bytes / bytes_per_ms;
}

static void update_lag(struct http_connection *connection)
{
    size_t queued = queued_bytes(connection);
    uint64_t now_ms = connection_now_ms(connection);
    if (queued > 0) connection->lag_ms += (double)(now_ms - connection->last_check_ms);
    double earned = earned_ms(connection, connection->last_queue_bytes - queued);
    connection->lag_ms -= MIN(connection->lag_ms, earned);
    connection->last_queue_bytes = queued;
    connection->last_check_ms = now_ms;
}

bool response_has_stalled(struct http_connection *connection)
{
    update_lag(connection);
    return connection->lag_ms >= (double)connection->listener->limits.stall_timeout_ms;
}

static void on_written(uv_write_t *write, int status);

/* Writes what is waiting, unless a write is in flight: then its callback will. */
static void flush(struct http_connection *connection)
{
    if (connection->waiting.failed) connection_close(connection);
    if (connection->is_writing || connection->state == CONNECTION_CLOSED) return;
    update_lag(connection);
    struct buffer emptied = connection->writing;
    connection->writing = connection->waiting;
    connection->waiting = emptied;
    uv_buf_t data = {.base = connection->writing.data, .len = connection->writing.length};
    connection->is_writing = true;
    if (uv_write(&connection->write, connection_stream(connection), &data, 1, on_written) != 0)
        connection_close(connection);
    connection->last_queue_bytes = data.len;
    connection->last_write_ms = connection_now_ms(connection);
}

static void on_written(uv_write_t *write, int status)
{
    struct http_connection *connection = CONTAINER_OF(write, struct http_connection, write);
    connection->is_writing = false;
    connection->writing.length = 0;
    if (connection->writing.capacity > READ_BYTES) buffer_free(&connection->writing);
    if (status != 0) connection_close(connection);
    if (connection->state == CONNECTION_CLOSED) return;

    if (connection->waiting.length > 0)
        flush(connection);
    else if (connection->state == CONNECTION_FLUSHING)
        connection_response_sent(connection);
    if (connection->is_congested && !is_over_unsent_limit(connection)) {
        connection->is_congested = false;
        connection->producer->proceed(connection->producer);
    }
}

void response_send_continue(struct http_connection *connection)
{
    buffer_append_text(&connection->waiting, text_of("HTTP/1.1 100 Continue\r\n\r\n"));
    flush(connection);
}

/* All but the line that frames the body, and the empty line. */
static void write_head(struct http_connection *connection, int status, struct text headers)
{
    struct buffer *out = &connection->waiting;
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime_r(&now, &(struct tm){0}));
    buffer_printf(out, "HTTP/1.1 %d %s\r\nDate: %s\r\n", status, phrase_of(status), date);
    buffer_append_text(out, headers);
    if (connection->listener->draining) connection->keep_alive = false;
    if (!connection->keep_alive)
        buffer_append_text(out, text_of("Connection: close\r\n"));
    else if (connection->is_http_1_0)
        buffer_append_text(out, text_of("Connection: keep-alive\r\n"));
}

static void end_response(struct http_connection *connection)
{
    connection->producer = NULL;
    connection->filler = NULL;
    connection->is_congested = false;
    if (connection->state == CONNECTION_CLOSED) return;
    connection->state = CONNECTION_FLUSHING;
    connection_charge(connection, 0, 0);
    flush(connection);
}

void http_set_producer(struct http_connection *connection, struct http_producer *producer)
{
    connection->producer = producer;
}

void http_respond(struct http_connection *connection, int status, struct text headers,
                  struct text body)
{
    write_head(connection, status, headers);
    buffer_printf(&connection->waiting, "Content-Length: %zu\r\n\r\n", body.length);
    if (!connection->is_head) buffer_append_text(&connection->waiting, body);
    end_response(connection);
}

void http_stream_begin(struct http_connection *connection, struct text headers, const char *filler)
{
    connection->filler = filler;
    /* HTTP/1.0 has no chunks: there a stream ends by closing. */
    bool is_chunked = !connection->is_http_1_0;
    connection->keep_alive &= is_chunked;
    write_head(connection, 200, headers);
    buffer_append_text(&connection->waiting,
                       text_of(is_chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"));
    flush(connection);
}

static void write_chunk(struct http_connection *connection, struct text data)
{
    struct buffer *out = &connection->waiting;
    bool is_framed = !connection->is_http_1_0 && data.length > 0;
    if (is_framed) buffer_printf(out, "%zx\r\n", data.length);
    buffer_append_text(out, data);
    if (is_framed) buffer_append_text(out, text_of("\r\n"));
}

void response_fill_silence(struct http_connection *connection)
{
    uint64_t silent_ms = connection_now_ms(connection) - connection->last_write_ms;
    if (!connection->filler || connection->is_writing ||
        silent_ms < connection->listener->limits.filler_interval_ms)
        return;
    write_chunk(connection, text_of(connection->filler));
    flush(connection);
}

bool http_stream_write(struct http_connection *connection, struct text data)
{
    write_chunk(connection, data);
    flush(connection);
    connection->is_congested = is_over_unsent_limit(connection);
    return !connection->is_congested;
}

void http_stream_end(struct http_connection *connection, struct text data)
{
    write_chunk(connection, data);
    if (!connection->is_http_1_0) buffer_append_text(&connection->waiting, text_of("0\r\n\r\n"));
    end_response(connection);
}

void http_abort(struct http_connection *connection)
{
    connection_close(connection);
    end_response(connection);
}
