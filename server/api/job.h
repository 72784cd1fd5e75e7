/* Reads bodies on libuv's workers, so that a large prompt stalls nobody, and then answers them or
 * starts their replies. */
#pragma once

#include "server/api/queries.h"
#include "server/api/reply.h"

struct api;

/* It has one of `answer`, `dialect` and `probe`. */
struct route {
    const char *method, *path;
    query *answer;
    const struct dialect *dialect;
    /* Answers a monitor, at once. It needs no key, gets past the limit on connections, and is asked
     * too often to be logged. */
    void (*probe)(const struct api *api, struct call *call);
    refusal_writer *write_refusal; /* NULL for OpenAI's form */
};

struct jobs {
    uv_loop_t *loop;
    struct replies *replies;
    TAILQ_HEAD(, job) all; /* oldest first */
    uint32_t count, large_running_count;
};

void jobs_init(struct jobs *jobs, uv_loop_t *loop, struct replies *replies);

/* Takes over `call` and `body`, leaving the latter empty. */
void jobs_start(struct jobs *jobs, const struct route *route, struct call *call,
                struct buffer *body, uint64_t random_seed);

void jobs_fail_all(struct jobs *jobs, struct refusal refusal);
