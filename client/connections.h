/* Sends HTTP/1.1 requests to one server, each on an idle connection or else a new one. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "client/target.h"

enum { CONNECTIONS_READ_BYTES = 64 * 1024 };

/* One request and its reply. It must live until on_end() or connections_close(). */
struct exchange {
    struct text request; /* borrowed until the loop has ended */
    int status;          /* 0 until the reply's head has come */
    /* If on_body() sets it, the reply has only a moment more to end and so keep its connection. */
    bool has_all_it_needs;
    /* Returns false to drop the rest of the reply. */
    bool (*on_body)(struct exchange *exchange, struct text bytes);
    /* `fault` is NULL if the whole reply came. Never called from within connections_send(). */
    void (*on_end)(struct exchange *exchange, const char *fault);
};

LIST_HEAD(link_list, link);

struct connections {
    uv_loop_t *loop;
    const struct addrinfo *address; /* the last that worked, or else the first */
    uint64_t timeout_ms;
    struct link_list idle, busy;
    /* A server may close an idle connection just as a request sets out. So a request whose reused
     * connection ends before any byte of a reply is sent once more, on a new one. */
    uint32_t resent_count;
    char read_space[CONNECTIONS_READ_BYTES];
};

void connections_init(struct connections *connections, uv_loop_t *loop, const struct target *target,
                      uint64_t timeout_ms);

/* False if memory ran out; no callback follows then. */
MUST_USE bool connections_send(struct connections *connections, struct exchange *exchange);

/* Drops the exchanges that are under way, with no callback. The loop must then run to its end. */
void connections_close(struct connections *connections);
