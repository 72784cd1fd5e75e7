/* `sluice bench`: measures each server at each concurrency, and prints and saves the results. */
#pragma once

#include "client/options.h"

/* Returns false if the runs could not be made. Otherwise `exit_status` is 0, 1 if a request
 * failed, or 128 plus the number of a signal that cut a run short. */
MUST_USE bool bench(const struct bench_options *options, int *exit_status, struct error *error);
