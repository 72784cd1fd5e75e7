/* Results as text for a terminal. */
#pragma once

#include "client/options.h"

void summary_print(const json_t *result, const struct bench_options *options, FILE *file);

/* One line for each of `results`. */
void summary_print_comparison(const json_t *results, FILE *file);
