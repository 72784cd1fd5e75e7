/* The part of planning that finds decode rows whose first pages are the same. */
#pragma once

#include "kernels/plan.h"

/* Allocates `plan->sharing`; the plan frees it. False if memory ran out. */
MUST_USE bool sharing_init(struct sluice_plan *plan);

/* Fills `plan->shared` and `plan->members` from the decode tiles, and gives the members' tiles
 * their partials. `budget` is the most keys that one row should give one worker. Returns how many
 * partial rows that took. */
uint32_t sharing_plan(struct sluice_plan *plan, const uint32_t *tables, uint32_t budget);
