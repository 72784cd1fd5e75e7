/* A queue for each state of a sequence. The waiting and the running are in order of rank: by
 * priority, then arrival. The paused are in the order of their pausing. */
#pragma once

#include "scheduler/sequence.h"

struct queues {
    /* The first of each. Follow `next` through any but the waiting, which are a heap. */
    struct sequence *first[SEQUENCE_STATE_COUNT];
};

void queues_add(struct queues *queues, struct sequence *sequence, enum sequence_state state);
void queues_remove(struct queues *queues, struct sequence *sequence);
void queues_move(struct queues *queues, struct sequence *sequence, enum sequence_state state);
