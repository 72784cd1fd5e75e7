/* Turns a connection's bytes into one request, through llhttp. */
#include <inttypes.h>
#include <stdarg.h>
#include <strings.h>

#include "server/http/connection.h"

enum { CALLBACK_FAILED = -1 };

static void append_terminator(struct buffer *buffer)
{
    buffer_append(buffer, "", 1);
}

/* Headers are kept as a name, a value, a name and so on, each ended by NUL. */
const char *http_request_header(const struct http_request *request, const char *name)
{
    struct text headers = buffer_text(&request->headers);
    const char *end = headers.data + headers.length;
    for (const char *field = headers.data; field < end;) {
        const char *value = field + strlen(field) + 1;
        if (value < end && strcasecmp(field, name) == 0) return value;
        field = value < end ? value + strlen(value) + 1 : end;
    }
    return NULL;
}

/* Nothing more can be read from the connection, as its framing is lost. */
static void cut_request_short(struct http_connection *connection)
{
    connection->keep_alive = false;
    connection->state = CONNECTION_ANSWERING;
}

void parser_fail(struct http_connection *connection, int status, const char *format, ...)
{
    struct http_request *request = &connection->request;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->fault.message, sizeof request->fault.message, format, arguments);
    va_end(arguments);
    request->fault_status = status;
    if (connection->state != CONNECTION_READING_BODY) {
        request->method = request->path = "-";
        buffer_free(&request->headers);
    }
    cut_request_short(connection);
}

static int fail_busy(struct http_connection *connection)
{
    parser_fail(connection, 503, "the server has no memory to spare for this request now");
    return CALLBACK_FAILED;
}

static int check_body_size(struct http_connection *connection, uint64_t bytes)
{
    uint64_t limit = connection->listener->limits.max_body_bytes;
    if (bytes <= limit) return 0;
    parser_fail(connection, 413, "the request's body is over the limit of %" PRIu64 " bytes",
                limit);
    return CALLBACK_FAILED;
}

static int on_message_begin(llhttp_t *parser)
{
    struct http_connection *connection = parser->data;
    connection_await(connection, CONNECTION_READING_HEAD,
                     connection->listener->limits.head_timeout_ms);
    return 0;
}

static int on_url(llhttp_t *parser, const char *data, size_t length)
{
    struct http_connection *connection = parser->data;
    buffer_append(&connection->target, data, length);
    return 0;
}

static int on_header_text(llhttp_t *parser, const char *data, size_t length)
{
    struct http_connection *connection = parser->data;
    /* Trailers are dropped. */
    if (connection->state == CONNECTION_READING_HEAD)
        buffer_append(&connection->request.headers, data, length);
    return 0;
}

static int on_header_text_complete(llhttp_t *parser)
{
    struct http_connection *connection = parser->data;
    if (connection->state == CONNECTION_READING_HEAD)
        append_terminator(&connection->request.headers);
    return 0;
}

/* The target is a path or, as proxies may send it, a whole URL. */
static const char *cut_out_path(char *target)
{
    target[strcspn(target, "?#")] = '\0';
    const char *authority = target[0] == '/' ? NULL : strstr(target, "://");
    return authority ? strchrnul(authority + strlen("://"), '/') : target;
}

static int begin_body(struct http_connection *connection)
{
    const struct http_handler *handler = &connection->listener->handler;
    if (!handler->wants_body(handler->context, &connection->request)) {
        cut_request_short(connection);
        return CALLBACK_FAILED;
    }
    if (check_body_size(connection, connection->parser.content_length) != 0) return CALLBACK_FAILED;
    const char *expect = http_request_header(&connection->request, "Expect");
    if (expect && strcasecmp(expect, "100-continue") == 0 && !connection->is_http_1_0)
        response_send_continue(connection);
    return connection->state == CONNECTION_CLOSED ? CALLBACK_FAILED : 0;
}

static int on_headers_complete(llhttp_t *parser)
{
    struct http_connection *connection = parser->data;
    struct http_request *request = &connection->request;
    append_terminator(&connection->target);
    if (connection->target.failed || request->headers.failed) return fail_busy(connection);
    request->method = llhttp_method_name(parser->method);
    request->path = cut_out_path(connection->target.data);
    connection->is_head = parser->method == HTTP_HEAD;
    connection->is_http_1_0 = parser->http_major < 1 || parser->http_minor < 1;
    connection->keep_alive = llhttp_should_keep_alive(parser) && !request->is_surplus;
    connection_await(connection, CONNECTION_READING_BODY,
                     connection->listener->limits.body_timeout_ms);
    bool has_body = parser->content_length > 0 || parser->flags & F_TRANSFER_ENCODING;
    return has_body ? begin_body(connection) : 0;
}

/* A body that draws on the shared budget earns its time by the byte. Otherwise a trickle could hold
 * that memory for ever. */
static void extend_body_deadline(struct http_connection *connection, size_t new_bytes)
{
    uint64_t earned_ms = connection->read_deadline_ms + new_bytes / SLOWEST_BYTES_PER_MS;
    connection_await(connection, CONNECTION_READING_BODY,
                     connection->listener->limits.body_timeout_ms);
    if (connection->charged_bytes > 0)
        connection->read_deadline_ms = MIN(connection->read_deadline_ms, earned_ms);
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    struct http_connection *connection = parser->data;
    struct buffer *body = &connection->request.body;
    if (check_body_size(connection, body->length + length) != 0) return CALLBACK_FAILED;
    buffer_append(body, data, length);
    if (body->failed || !http_hold(connection, body->length, 0)) return fail_busy(connection);
    extend_body_deadline(connection, length);
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct http_connection *connection = parser->data;
    connection->state = CONNECTION_ANSWERING;
    return HPE_PAUSED;
}

static const llhttp_settings_t CALLBACKS = {
    .on_message_begin = on_message_begin,
    .on_url = on_url,
    .on_header_field = on_header_text,
    .on_header_field_complete = on_header_text_complete,
    .on_header_value = on_header_text,
    .on_header_value_complete = on_header_text_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void parser_init(struct http_connection *connection)
{
    llhttp_init(&connection->parser, HTTP_REQUEST, &CALLBACKS);
    connection->parser.data = connection;
}

static size_t execute(struct http_connection *connection, const char *data, size_t length)
{
    llhttp_t *parser = &connection->parser;
    llhttp_errno_t code = llhttp_execute(parser, data, length);
    if (code == HPE_PAUSED) return llhttp_get_error_pos(parser) - data;
    if (code != HPE_OK && connection->state < CONNECTION_ANSWERING)
        parser_fail(connection, 400, "not valid HTTP/1.1: %s", llhttp_get_error_reason(parser));
    return length;
}

size_t parser_feed(struct http_connection *connection, struct text input)
{
    size_t used = 0;
    if (connection->state < CONNECTION_READING_BODY) {
        uint64_t limit = connection->listener->limits.max_head_bytes;
        connection->is_head = false;
        used = execute(connection, input.data, MIN(input.length, limit - connection->head_bytes));
        connection->head_bytes += used;
        if (connection->state < CONNECTION_READING_BODY && connection->head_bytes == limit)
            parser_fail(connection, 431,
                        "the request's head is over the limit of %" PRIu64 " bytes", limit);
    }
    if (connection->state == CONNECTION_READING_BODY && used < input.length)
        used += execute(connection, input.data + used, input.length - used);
    return used;
}

void parser_reset(struct http_connection *connection)
{
    buffer_free(&connection->target);
    buffer_free(&connection->request.headers);
    buffer_free(&connection->request.body);
    connection->request.fault_status = 0;
    connection->head_bytes = 0;
    llhttp_reset(&connection->parser);
}
