/* Runs requests on the engine, and sends what comes back through the output pipeline and the
 * dialect to the client. All on the loop's thread. */
#pragma once

#include <sys/queue.h>

#include "server/api/call.h"
#include "server/metrics/metrics.h"

struct replies {
    const struct served_model *model;
    LIST_HEAD(, reply) all;        /* with those that only wait for their sequences to end */
    SLIST_HEAD(, reply) with_news; /* while events are being taken */
    uint32_t open_count;           /* those whose call has not ended */
    struct metrics metrics;
};

void replies_init(struct replies *replies, const struct served_model *model);

/* Takes over `call` and `request`, leaving the latter empty. */
void replies_start(struct replies *replies, const struct dialect *dialect, struct call *call,
                   struct request *request);

/* Takes the engine's events, and then writes once to each connection that has news. */
void replies_advance(struct replies *replies);

void replies_fail_all(struct replies *replies, struct refusal refusal);
