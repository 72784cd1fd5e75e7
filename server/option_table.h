/* Every option of `sluice serve`, as data. */
#pragma once

#include "base/command.h"

/* Ends with an entry that has no name. */
extern const struct option_spec OPTION_SPECS[];
