/* The values of a term that have no others inside. */
#pragma once

#include "model/grammar/schema/term.h"

/* Adds the ways from `start` to the end of its rule. Returns whether there was one. */
bool add_scalars(struct reader *reader, uint32_t term, uint32_t start);
