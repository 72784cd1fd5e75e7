#include "scheduler/mailbox.h"

#include <stdlib.h>
#include <utlist.h>

/* A sequence with its orders. It is allocated and freed on the client's thread. */
struct ticket {
    struct sequence sequence;   /* the engine's, from its first order until it is posted finished */
    struct ticket *prev, *next; /* in an outbox */

    /* Under the mutex. */
    struct ticket *prev_order, *next_order; /* prev_order is NULL if no order is waiting */
    bool is_new, cancelled, paused;
};

static struct ticket *ticket_of(struct sequence *sequence)
{
    return CONTAINER_OF(sequence, struct ticket, sequence);
}

static void place_order(struct mailbox *mailbox, struct ticket *ticket)
{
    if (!ticket->prev_order) DL_APPEND2(mailbox->orders, ticket, prev_order, next_order);
    pthread_cond_signal(&mailbox->has_orders);
}

static void remove_order(struct mailbox *mailbox, struct ticket *ticket)
{
    if (ticket->prev_order) DL_DELETE2(mailbox->orders, ticket, prev_order, next_order);
    ticket->prev_order = NULL;
}

static void free_ticket(struct mailbox *mailbox, struct ticket *ticket)
{
    pthread_mutex_lock(&mailbox->mutex);
    remove_order(mailbox, ticket); /* it may have crossed the finish event */
    pthread_mutex_unlock(&mailbox->mutex);
    sequence_release(&ticket->sequence);
    free(ticket);
}

void mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .has_orders = PTHREAD_COND_INITIALIZER};
}

static void ignore_event(const struct generation_event *event)
{
    (void)event;
}

void mailbox_release(struct mailbox *mailbox)
{
    mailbox_take_events(mailbox, ignore_event);
    for (struct ticket *ticket = mailbox->orders, *next; ticket; ticket = next) {
        next = ticket->next_order;
        free_ticket(mailbox, ticket);
    }
    buffer_free(&mailbox->staged.events);
    buffer_free(&mailbox->posted.events);
    buffer_free(&mailbox->taken);
    pthread_cond_destroy(&mailbox->has_orders);
    pthread_mutex_destroy(&mailbox->mutex);
}

struct sequence *mailbox_submit(struct mailbox *mailbox, const struct generation *generation,
                                void *owner)
{
    struct ticket *ticket = calloc(1, sizeof *ticket);
    if (!ticket || !sequence_init(&ticket->sequence, generation, owner)) {
        free(ticket);
        return NULL;
    }
    pthread_mutex_lock(&mailbox->mutex);
    ticket->is_new = true;
    place_order(mailbox, ticket);
    pthread_mutex_unlock(&mailbox->mutex);
    return &ticket->sequence;
}

void mailbox_cancel(struct mailbox *mailbox, struct sequence *sequence)
{
    pthread_mutex_lock(&mailbox->mutex);
    ticket_of(sequence)->cancelled = true;
    place_order(mailbox, ticket_of(sequence));
    pthread_mutex_unlock(&mailbox->mutex);
}

void mailbox_pause(struct mailbox *mailbox, struct sequence *sequence, bool paused)
{
    pthread_mutex_lock(&mailbox->mutex);
    ticket_of(sequence)->paused = paused;
    place_order(mailbox, ticket_of(sequence));
    pthread_mutex_unlock(&mailbox->mutex);
}

void mailbox_take_events(struct mailbox *mailbox,
                         void (*handle)(const struct generation_event *event))
{
    pthread_mutex_lock(&mailbox->mutex);
    struct outbox outbox = mailbox->posted;
    mailbox->posted = (struct outbox){.events = mailbox->taken};
    pthread_mutex_unlock(&mailbox->mutex);

    const struct generation_event *events = (const void *)outbox.events.data;
    for (size_t i = 0; i < outbox.events.length / sizeof *events; i++)
        handle(&events[i]);
    for (struct ticket *ticket = outbox.finished, *next; ticket; ticket = next) {
        next = ticket->next;
        handle(&(struct generation_event){.owner = ticket->sequence.owner,
                                          .kind = EVENT_FINISH,
                                          .finish = ticket->sequence.finish,
                                          .cached_tokens = ticket->sequence.cached_tokens,
                                          .first_step_ns = ticket->sequence.first_step_ns});
        free_ticket(mailbox, ticket);
    }
    mailbox->taken = outbox.events; /* its memory serves again */
    mailbox->taken.length = 0;
}

void mailbox_close(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->mutex);
    mailbox->closed = true;
    pthread_cond_signal(&mailbox->has_orders);
    pthread_mutex_unlock(&mailbox->mutex);
}

static void stage_event(void *context, struct sequence *sequence,
                        const struct generation_event *event)
{
    struct outbox *staged = context;
    struct ticket *ticket = ticket_of(sequence);
    if (event->kind == EVENT_FINISH)
        DL_APPEND(staged->finished, ticket);
    else
        buffer_append(&staged->events, event, sizeof *event);
}

struct event_sink mailbox_sink(struct mailbox *mailbox)
{
    return (struct event_sink){stage_event, &mailbox->staged};
}

bool mailbox_deliver_orders(struct mailbox *mailbox, struct scheduler *scheduler, bool wait)
{
    pthread_mutex_lock(&mailbox->mutex);
    while (wait && !mailbox->orders && !mailbox->closed)
        pthread_cond_wait(&mailbox->has_orders, &mailbox->mutex);
    while (mailbox->orders) {
        struct ticket *ticket = mailbox->orders;
        remove_order(mailbox, ticket);
        if (ticket->is_new) scheduler_add(scheduler, &ticket->sequence);
        ticket->is_new = false;
        if (ticket->cancelled) scheduler_cancel(scheduler, &ticket->sequence);
        scheduler_pause(scheduler, &ticket->sequence, ticket->paused);
    }
    bool is_open = !mailbox->closed;
    pthread_mutex_unlock(&mailbox->mutex);
    return is_open;
}

enum post_result mailbox_post(struct mailbox *mailbox)
{
    struct outbox *staged = &mailbox->staged, *posted = &mailbox->posted;
    if (staged->events.length == 0 && !staged->events.failed && !staged->finished)
        return POST_NOTHING;
    pthread_mutex_lock(&mailbox->mutex);
    buffer_append_text(&posted->events, buffer_text(&staged->events));
    bool lost_events = staged->events.failed || posted->events.failed;
    for (struct ticket *ticket = staged->finished; ticket && lost_events; ticket = ticket->next)
        ticket->sequence.finish = FINISH_ENGINE_FAILED;
    DL_CONCAT(posted->finished, staged->finished);
    pthread_mutex_unlock(&mailbox->mutex);
    staged->events.length = 0;
    staged->finished = NULL;
    return lost_events ? POST_NO_MEMORY : POST_DONE;
}
