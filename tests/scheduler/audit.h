#pragma once

#include "scheduler/scheduler.h"

/* Recounts every page, holder and reference from the tables of the live sequences, and fails the
 * test unless the cache's own counts agree. Call it between the planning of steps. */
void audit(const struct scheduler *scheduler);
