/* Every option of `sluice bench`, as data. */
#pragma once

#include "base/command.h"

enum { MAX_CONCURRENCY = 1000000 };

/* Ends with an entry that has no name. */
extern const struct option_spec BENCH_OPTION_SPECS[];
