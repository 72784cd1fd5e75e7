#include "scheduler/stats.h"

#include <time.h>

#include "scheduler/scheduler.h"

static void stamp_new_sequences(const struct step *step)
{
    const struct step_plan *plan = CONTAINER_OF(step, const struct step_plan, step);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (uint32_t i = 0; i < step->sequence_count; i++)
        if (plan->members[i]->first_step_ns == 0)
            plan->members[i]->first_step_ns = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void count_step(struct engine_stats *stats, uint32_t row_count)
{
    stats->row_count += row_count;
    stats->steps_by_size[row_count > 1 ? 32 - __builtin_clz(row_count - 1) : 0]++;
}

void stats_publish(struct stats_board *board, const struct scheduler *scheduler,
                   const struct step *step)
{
    if (step) stamp_new_sequences(step);
    const struct scheduler_limits *limits = &scheduler->limits;
    struct engine_stats *stats = &board->stats;
    pthread_mutex_lock(&board->mutex);
    stats->round++;
    stats->is_busy = scheduler->steps_in_flight > 0;
    stats->running_count = limits->max_sequences - kv_free_slots(&scheduler->cache);
    stats->cache_usage = 1 - (double)kv_available_pages(&scheduler->cache) / limits->page_count;
    stats->preemption_count = scheduler->preemption_count;
    stats->queried_tokens = scheduler->queried_tokens;
    stats->cached_tokens = scheduler->cached_tokens;
    if (step) count_step(stats, step->row_count);
    pthread_mutex_unlock(&board->mutex);
}

struct engine_stats stats_read(struct stats_board *board)
{
    pthread_mutex_lock(&board->mutex);
    struct engine_stats stats = board->stats;
    pthread_mutex_unlock(&board->mutex);
    return stats;
}
