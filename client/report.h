/* One self-contained web page that plots throughput against latency. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* `results` is an array of runs; those in a row that have the same name make one line. */
void report_write(const json_t *results, FILE *file);
