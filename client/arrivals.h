/* When requests are due in an open loop. */
#pragma once

#include <stdint.h>

/* Fills `due_s` with seconds from the start. The gaps follow a gamma distribution whose shape is
 * `burstiness`, and are scaled, as vLLM's are, so that the last time is exactly count / rate.
 * `rate` and `burstiness` may be infinite. */
void arrivals_plan(double *due_s, uint32_t count, double rate, double burstiness, uint64_t key);
