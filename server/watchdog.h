/* Notices a step that does not end. It counts the ticks of a timer and not the clock's time, so a
 * process that was suspended is not taken for one that is stuck. */
#pragma once

#include <uv.h>

#include "scheduler/engine.h"

struct watchdog {
    uv_timer_t timer;
    struct engine *engine;
    void (*on_stuck)(struct watchdog *watchdog);
    uint64_t timeout_ms;
    uint64_t round, still_ms; /* the engine's last round, and for how long it has been in it */
};

/* A `timeout_ms` of 0 takes one that suits the engine. `on_stuck` is called at most once. The
 * caller closes the timer. */
void watchdog_start(struct watchdog *watchdog, uv_loop_t *loop, struct engine *engine,
                    uint64_t timeout_ms, void (*on_stuck)(struct watchdog *watchdog));
