/* The figures of a run, as JSON with the keys of `vllm bench serve`. The printed summary, the saved
 * file and the report are all made from it. */
#pragma once

#include "client/load.h"

enum { DATE_BYTES = sizeof "YYYYMMDD-HHMMSS", MAX_KEY_BYTES = 48, REPORTED_PERCENTILE = 99 };

/* Adds the figures to `result`. One that has no samples is null. False if memory ran out. */
MUST_USE bool result_add_figures(json_t *result, const struct load_record *record,
                                 const struct bench_options *options);

/* Adds an array for each thing that is known of a request, in the order of sending. */
MUST_USE bool result_add_details(json_t *result, const struct load_record *record);

void result_spell_date(char date[DATE_BYTES]);

/* The run's label, or else its server's address. */
struct text result_name(const json_t *result);

/* Spells keys such as "median_ttft_ms" and "p99.9_itl_ms", and returns `key`. */
const char *result_key(char key[MAX_KEY_BYTES], const char *statistic, enum metric metric);
const char *result_percentile_key(char key[MAX_KEY_BYTES], double percentile, enum metric metric);
