/* What the engine's thread tells others of its work. It is brought up to date as each step starts,
 * and on going idle. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { STEP_SIZE_CLASSES = 33 };

struct scheduler;
struct step;

struct engine_stats {
    uint64_t round;         /* stands still only while the engine is idle or inside one step */
    bool is_busy;           /* a step is in flight */
    uint32_t running_count; /* sequences that have a slot */
    double cache_usage;     /* the share of the pool that sequences hold */
    uint64_t preemption_count;
    uint64_t queried_tokens, cached_tokens;    /* of prompts, when they first started */
    uint64_t row_count;                        /* of all steps */
    uint64_t steps_by_size[STEP_SIZE_CLASSES]; /* by the logarithm of their rows, rounded up */
};

struct stats_board {
    pthread_mutex_t mutex;
    struct engine_stats stats;
};

/* After each scheduler_plan(), with its result. Also sets `first_step_ns` in the sequences that
 * run for the first time. */
void stats_publish(struct stats_board *board, const struct scheduler *scheduler,
                   const struct step *step);
struct engine_stats stats_read(struct stats_board *board);
