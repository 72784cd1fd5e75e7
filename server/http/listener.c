/* The listening socket, and what concerns all connections at once. */
#include <netdb.h>
#include <sys/resource.h>

#include "base/check.h"
#include "server/http/connection.h"

enum {
    BACKLOG = 4096,
    SWEEP_INTERVAL_MS = 100,
    SPARE_DESCRIPTORS = 256, /* for files, the device, and connections that are being refused */
};

/* Raises the soft descriptor limit, and returns how many connections it then has room for. */
static uint32_t make_room_for_connections(uint32_t wanted)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return wanted;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
    return MIN(wanted, limit.rlim_cur - MIN(SPARE_DESCRIPTORS, limit.rlim_cur / 2));
}

/* `visit` may close the connection, which leaves the list only later. */
static void visit_connections(struct http_listener *listener,
                              void (*visit)(struct http_connection *connection))
{
    struct http_connection *connection = LIST_FIRST(&listener->connections);
    for (; connection; connection = LIST_NEXT(connection, link))
        visit(connection);
}

static void on_connection(uv_stream_t *socket, int status)
{
    struct http_listener *listener = socket->data;
    if (status == 0) listener->accept_is_owed = !connection_accept(listener);
}

static void on_sweep(uv_timer_t *timer)
{
    struct http_listener *listener = timer->data;
    if (listener->accept_is_owed && !listener->draining)
        listener->accept_is_owed = !connection_accept(listener);
    visit_connections(listener, connection_check_deadlines);
}

/* Returns a libuv error code. */
static int bind_and_listen(struct http_listener *listener, const char *host, uint32_t port)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    uv_getaddrinfo_t lookup;
    int code = uv_getaddrinfo(listener->socket.loop, &lookup, NULL, host, service, &hints);
    if (code != 0) return code;
    /* Of a name's addresses, every client can reach the IPv4 one. */
    const struct addrinfo *chosen = lookup.addrinfo;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    code = uv_tcp_bind(&listener->socket, chosen->ai_addr, 0);
    uv_freeaddrinfo(lookup.addrinfo);
    return code != 0 ? code : uv_listen((uv_stream_t *)&listener->socket, BACKLOG, on_connection);
}

static int describe_address(struct http_listener *listener)
{
    struct sockaddr_storage address;
    int size = sizeof address;
    int code = uv_tcp_getsockname(&listener->socket, (struct sockaddr *)&address, &size);
    if (code != 0) return code;
    char host[64], port[8];
    if (getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return UV_EAI_FAIL;
    snprintf(listener->url, sizeof listener->url,
             address.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return 0;
}

struct http_listener *http_listen(uv_loop_t *loop, const char *host, uint32_t port,
                                  const struct http_limits *limits, struct http_handler handler,
                                  struct error *error)
{
    struct http_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        error_set(error, "out of memory");
        return NULL;
    }
    listener->limits = *limits;
    listener->limits.max_connections = make_room_for_connections(limits->max_connections);
    listener->handler = handler;
    uv_tcp_init(loop, &listener->socket);
    uv_timer_init(loop, &listener->sweep);
    listener->socket.data = listener->sweep.data = listener;
    listener->open_handles = 2;

    int code = bind_and_listen(listener, host, port);
    if (code == 0) code = describe_address(listener);
    if (code != 0) {
        error_set(error, "cannot listen on %s port %u: %s", host, port, uv_strerror(code));
        http_listener_free(listener);
        return NULL;
    }
    uv_timer_start(&listener->sweep, on_sweep, SWEEP_INTERVAL_MS, SWEEP_INTERVAL_MS);
    return listener;
}

const char *http_listener_url(const struct http_listener *listener)
{
    return listener->url;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http_listener *listener = handle->data;
    if (--listener->open_handles == 0) free(listener);
}

static void close_if_idle(struct http_connection *connection)
{
    if (connection->state == CONNECTION_IDLE) connection_close(connection);
}

void http_listener_drain(struct http_listener *listener)
{
    if (listener->draining) return;
    listener->draining = true;
    uv_close((uv_handle_t *)&listener->socket, on_handle_closed);
    visit_connections(listener, close_if_idle);
}

void http_listener_close_connections(struct http_listener *listener)
{
    visit_connections(listener, connection_close);
}

bool http_listener_is_empty(const struct http_listener *listener)
{
    return listener->connection_count == 0;
}

void http_listener_free(struct http_listener *listener)
{
    CHECK(http_listener_is_empty(listener) && listener->buffered_bytes == 0);
    http_listener_drain(listener);
    uv_close((uv_handle_t *)&listener->sweep, on_handle_closed);
}
