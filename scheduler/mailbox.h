/* All that passes between the client's thread and the engine's: orders one way, events the other.
 * Orders and finish events travel on links inside their sequence, so neither can fail. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "scheduler/scheduler.h"

struct outbox {
    struct buffer events;    /* of struct generation_event: scores and tokens */
    struct ticket *finished; /* their finish events follow all of those */
};

struct mailbox {
    pthread_mutex_t mutex;
    pthread_cond_t has_orders;
    /* Under the mutex. */
    struct ticket *orders;
    struct outbox posted;
    bool closed;

    struct outbox staged; /* the engine's */
    struct buffer taken;  /* the client's */
};

void mailbox_init(struct mailbox *mailbox);
/* Frees the sequences too. The engine's thread must have finished and posted all that it took. */
void mailbox_release(struct mailbox *mailbox);

/* For the client; see the calls of the same names in scheduler/engine.h. */

struct sequence *mailbox_submit(struct mailbox *mailbox, const struct generation *generation,
                                void *owner);
void mailbox_cancel(struct mailbox *mailbox, struct sequence *sequence);
void mailbox_pause(struct mailbox *mailbox, struct sequence *sequence, bool paused);
void mailbox_take_events(struct mailbox *mailbox,
                         void (*handle)(const struct generation_event *event));
void mailbox_close(struct mailbox *mailbox);

/* For the engine. */

/* Stages the scheduler's events until mailbox_post(). */
struct event_sink mailbox_sink(struct mailbox *mailbox);
/* Hands the client's orders to the scheduler, after waiting for one if `wait` is set. Returns false
 * once the mailbox is closed. */
bool mailbox_deliver_orders(struct mailbox *mailbox, struct scheduler *scheduler, bool wait);

enum post_result {
    POST_NOTHING,
    POST_DONE,
    POST_NO_MEMORY, /* events were lost, so the sequences that finished say that they failed */
};
enum post_result mailbox_post(struct mailbox *mailbox);
