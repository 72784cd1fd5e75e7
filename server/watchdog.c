#include "server/watchdog.h"

enum {
    TICK_MS = 100,
    BASE_TIMEOUT_MS = 120 * 1000,
    HOST_MS_PER_ROW = 4000, /* a model of 70 billion parameters at 35 GFLOP/s */
};

static void on_tick(uv_timer_t *timer)
{
    struct watchdog *watchdog = CONTAINER_OF(timer, struct watchdog, timer);
    struct engine_stats stats = engine_stats(watchdog->engine);
    bool stands_still = stats.is_busy && stats.round == watchdog->round;
    watchdog->round = stats.round;
    watchdog->still_ms = stands_still ? watchdog->still_ms + TICK_MS : 0;
    if (watchdog->still_ms < watchdog->timeout_ms) return;
    uv_timer_stop(timer);
    watchdog->on_stuck(watchdog);
}

static uint64_t default_timeout_ms(const struct engine_info *info)
{
    uint64_t slow_rows = info->is_host ? info->max_num_batched_tokens : 0;
    return BASE_TIMEOUT_MS + slow_rows * HOST_MS_PER_ROW;
}

void watchdog_start(struct watchdog *watchdog, uv_loop_t *loop, struct engine *engine,
                    uint64_t timeout_ms, void (*on_stuck)(struct watchdog *watchdog))
{
    *watchdog = (struct watchdog){
        .engine = engine,
        .on_stuck = on_stuck,
        .timeout_ms = timeout_ms ? timeout_ms : default_timeout_ms(engine_info(engine)),
    };
    uv_timer_init(loop, &watchdog->timer);
    uv_timer_start(&watchdog->timer, on_tick, TICK_MS, TICK_MS);
}
