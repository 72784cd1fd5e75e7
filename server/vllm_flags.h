/* The common flags of `vllm serve` that are not options of sluice, as data. */
#pragma once

#include "base/command.h"

/* Ends with an entry that has no name. */
extern const struct foreign_flag VLLM_FLAGS[];
