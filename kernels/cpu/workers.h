/* The threads that share the tasks of one operation with the thread that calls. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct workers;

/* `thread` is below the thread count, and no two running tasks have the same one. */
typedef void task_function(const void *context, uint32_t task, uint32_t thread);

/* `threads` counts the caller. */
struct workers *workers_create(uint32_t threads, struct error *error);
void workers_free(struct workers *workers);

/* Runs tasks 0 to count - 1, and returns when all are done. Each thread walks its own run of
 * consecutive tasks, so a task can prefetch for the next, and then takes over what others have
 * left. One caller at a time. */
void workers_run(struct workers *workers, uint32_t count, task_function *function,
                 const void *context);
