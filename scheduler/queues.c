#include "scheduler/queues.h"

#include <utlist.h>

static bool ranks_before(const struct sequence *a, const struct sequence *b)
{
    if (a->request.priority != b->request.priority)
        return a->request.priority < b->request.priority;
    return a->arrival < b->arrival;
}

/* The waiting are a pairing heap, so that no choice of priorities makes queueing slow. A sequence's
 * children are a list. A first child's `prev` is its parent. */

static struct sequence *meld(struct sequence *a, struct sequence *b)
{
    if (!a || !b) return a ? a : b;
    struct sequence *parent = ranks_before(a, b) ? a : b, *child = parent == a ? b : a;
    child->prev = parent;
    child->next = parent->first_child;
    if (child->next) child->next->prev = child;
    parent->first_child = child;
    return parent;
}

/* In pairs from the left, and those from the right. */
static struct sequence *meld_siblings(struct sequence *first)
{
    struct sequence *pairs = NULL, *heap = NULL;
    while (first) {
        struct sequence *second = first->next, *rest = second ? second->next : NULL;
        struct sequence *pair = meld(first, second);
        LL_PREPEND(pairs, pair);
        first = rest;
    }
    while (pairs) {
        struct sequence *rest = pairs->next;
        heap = meld(heap, pairs);
        pairs = rest;
    }
    return heap;
}

static struct sequence *heap_without(struct sequence *heap, struct sequence *sequence)
{
    struct sequence *children = meld_siblings(sequence->first_child);
    sequence->first_child = NULL;
    if (sequence == heap) return children;
    struct sequence *before = sequence->prev;
    *(before->first_child == sequence ? &before->first_child : &before->next) = sequence->next;
    if (sequence->next) sequence->next->prev = before;
    return meld(heap, children);
}

/* From the end, where a newcomer nearly always belongs. */
static void insert_by_rank(struct sequence **list, struct sequence *sequence)
{
    struct sequence *before = *list ? (*list)->prev : NULL;
    while (before && ranks_before(sequence, before))
        before = before == *list ? NULL : before->prev;
    DL_APPEND_ELEM(*list, before, sequence);
}

void queues_add(struct queues *queues, struct sequence *sequence, enum sequence_state state)
{
    sequence->state = state;
    if (state == SEQUENCE_WAITING)
        queues->first[state] = meld(queues->first[state], sequence);
    else if (state == SEQUENCE_RUNNING)
        insert_by_rank(&queues->first[state], sequence);
    else
        DL_APPEND(queues->first[state], sequence);
}

void queues_remove(struct queues *queues, struct sequence *sequence)
{
    enum sequence_state state = sequence->state;
    if (state == SEQUENCE_WAITING)
        queues->first[state] = heap_without(queues->first[state], sequence);
    else
        DL_DELETE(queues->first[state], sequence);
}

void queues_move(struct queues *queues, struct sequence *sequence, enum sequence_state state)
{
    queues_remove(queues, sequence);
    queues_add(queues, sequence, state);
}
