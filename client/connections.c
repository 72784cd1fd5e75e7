#include "client/connections.h"

#include <llhttp.h>
#include <stdlib.h>

enum { CALLBACK_FAILED = -1, FIRST_FINAL_STATUS = 200, LINGER_MS = 50 };

/* One TCP connection. Its memory lives until both handles have closed. */
struct link {
    LIST_ENTRY(link) entry;
    struct connections *owner;
    struct exchange *exchange; /* NULL when idle */
    const struct addrinfo *address;
    const struct addrinfo *retry_address; /* where the exchange goes after the close, if anywhere */
    const char *fault;
    uv_tcp_t socket;
    uv_timer_t deadline;
    uv_connect_t connecting;
    uv_write_t writing;
    llhttp_t parser;
    bool is_reused, is_writing, has_reply_begun, has_reply_ended, may_be_kept;
};

static bool open_link(struct connections *connections, const struct addrinfo *address,
                      struct exchange *exchange);

static void on_closed(uv_handle_t *handle)
{
    struct link *link = handle->data;
    struct exchange *exchange = link->exchange;
    LIST_REMOVE(link, entry);
    if (exchange && !(link->retry_address && open_link(link->owner, link->retry_address, exchange)))
        exchange->on_end(exchange, link->fault);
    free(link);
}

static void on_deadline_closed(uv_handle_t *handle)
{
    struct link *link = handle->data;
    uv_close((uv_handle_t *)&link->socket, on_closed);
}

static bool is_closing(const struct link *link)
{
    return uv_is_closing((const uv_handle_t *)&link->deadline);
}

static void move_link(struct link *link, struct link_list *list)
{
    LIST_REMOVE(link, entry);
    LIST_INSERT_HEAD(list, link, entry);
}

/* The exchange, if there is one, ends with `fault` once the handles have closed. */
static void close_link(struct link *link, const char *fault)
{
    if (is_closing(link)) return;
    link->fault = fault;
    move_link(link, &link->owner->busy);
    uv_read_stop((uv_stream_t *)&link->socket);
    uv_close((uv_handle_t *)&link->deadline, on_deadline_closed);
}

static int on_reply_begin(llhttp_t *parser)
{
    struct link *link = parser->data;
    return link->has_reply_ended ? CALLBACK_FAILED : 0;
}

static int on_reply_head(llhttp_t *parser)
{
    struct link *link = parser->data;
    link->exchange->status = parser->status_code;
    return 0;
}

static int on_reply_body(llhttp_t *parser, const char *data, size_t length)
{
    struct link *link = parser->data;
    bool wants_more = link->exchange->on_body(link->exchange, (struct text){data, length});
    return wants_more ? 0 : CALLBACK_FAILED;
}

static int on_reply_end(llhttp_t *parser)
{
    struct link *link = parser->data;
    link->has_reply_ended = parser->status_code >= FIRST_FINAL_STATUS;
    link->may_be_kept = llhttp_should_keep_alive(parser);
    return 0;
}

static const llhttp_settings_t PARSER_SETTINGS = {
    .on_message_begin = on_reply_begin,
    .on_headers_complete = on_reply_head,
    .on_body = on_reply_body,
    .on_message_complete = on_reply_end,
};

static void keep_link(struct link *link)
{
    struct exchange *exchange = link->exchange;
    link->exchange = NULL;
    link->is_reused = true;
    uv_timer_stop(&link->deadline);
    move_link(link, &link->owner->idle);
    exchange->on_end(exchange, NULL);
}

static void on_hang_up(struct link *link, bool is_orderly)
{
    if (link->is_reused && !link->has_reply_begun) {
        link->retry_address = link->address;
        link->owner->resent_count++;
    }
    if (is_orderly) llhttp_finish(&link->parser); /* which ends a reply that has no length */
    const char *fault = link->has_reply_begun ? "connection lost during the reply"
                                              : "connection lost before a reply";
    close_link(link, link->has_reply_ended ? NULL : fault);
}

static void on_deadline(uv_timer_t *deadline)
{
    close_link(deadline->data, "timed out");
}

static void on_read(uv_stream_t *socket, ssize_t count, const uv_buf_t *space)
{
    struct link *link = socket->data;
    if (count == 0) return;
    if (!link->exchange) {
        close_link(link, NULL);
    } else if (count < 0) {
        on_hang_up(link, count == UV_EOF);
    } else {
        link->has_reply_begun = true;
        bool is_valid = llhttp_execute(&link->parser, space->base, (size_t)count) == HPE_OK;
        if (link->has_reply_ended && is_valid && link->may_be_kept && !link->is_writing)
            keep_link(link);
        else if (link->has_reply_ended || !is_valid)
            close_link(link, link->has_reply_ended ? NULL : "reply is not valid HTTP");
        else if (link->exchange->has_all_it_needs &&
                 uv_timer_get_due_in(&link->deadline) > LINGER_MS)
            uv_timer_start(&link->deadline, on_deadline, LINGER_MS, 0);
    }
}

static void lend_read_space(uv_handle_t *socket, size_t suggested_bytes, uv_buf_t *space)
{
    (void)suggested_bytes;
    struct link *link = socket->data;
    *space = uv_buf_init(link->owner->read_space, CONNECTIONS_READ_BYTES);
}

/* A failure shows on the reading side, after any refusal that the server sent first. */
static void on_written(uv_write_t *writing, int code)
{
    (void)code;
    CONTAINER_OF(writing, struct link, writing)->is_writing = false;
}

static void write_request(struct link *link)
{
    struct text request = link->exchange->request;
    uv_buf_t bytes = {.base = (char *)request.data, .len = request.length};
    int code = uv_write(&link->writing, (uv_stream_t *)&link->socket, &bytes, 1, on_written);
    link->is_writing = code == 0;
    if (code != 0) close_link(link, uv_strerror(code));
}

static void on_connected(uv_connect_t *connecting, int code)
{
    struct link *link = CONTAINER_OF(connecting, struct link, connecting);
    if (is_closing(link)) return;
    if (code == 0) code = uv_read_start((uv_stream_t *)&link->socket, lend_read_space, on_read);
    if (code == 0) {
        link->owner->address = link->address;
        write_request(link);
    } else {
        link->retry_address = link->address->ai_next;
        close_link(link, uv_strerror(code));
    }
}

static void assign(struct link *link, struct exchange *exchange)
{
    link->exchange = exchange;
    link->has_reply_begun = link->has_reply_ended = false;
    llhttp_init(&link->parser, HTTP_RESPONSE, &PARSER_SETTINGS);
    link->parser.data = link;
    uv_timer_start(&link->deadline, on_deadline, link->owner->timeout_ms, 0);
}

static bool open_link(struct connections *connections, const struct addrinfo *address,
                      struct exchange *exchange)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link) return false;
    link->owner = connections;
    link->address = address;
    LIST_INSERT_HEAD(&connections->busy, link, entry);
    uv_timer_init(connections->loop, &link->deadline);
    uv_tcp_init(connections->loop, &link->socket);
    link->deadline.data = link->socket.data = link;
    uv_tcp_nodelay(&link->socket, true);
    assign(link, exchange);
    int code = uv_tcp_connect(&link->connecting, &link->socket, address->ai_addr, on_connected);
    if (code != 0) on_connected(&link->connecting, code);
    return true;
}

void connections_init(struct connections *connections, uv_loop_t *loop, const struct target *target,
                      uint64_t timeout_ms)
{
    *connections =
        (struct connections){.loop = loop, .address = target->addresses, .timeout_ms = timeout_ms};
}

bool connections_send(struct connections *connections, struct exchange *exchange)
{
    struct link *link = LIST_FIRST(&connections->idle);
    if (!link) return open_link(connections, connections->address, exchange);
    move_link(link, &connections->busy);
    assign(link, exchange);
    write_request(link);
    return true;
}

void connections_close(struct connections *connections)
{
    while (!LIST_EMPTY(&connections->idle))
        close_link(LIST_FIRST(&connections->idle), NULL);
    for (struct link *link = LIST_FIRST(&connections->busy), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        link->exchange = NULL;
        close_link(link, NULL);
    }
}
