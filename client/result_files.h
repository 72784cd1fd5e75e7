/* The files that results go to, and come back from. */
#pragma once

#include <limits.h>

#include "client/options.h"

struct result_files {
    char json_path[PATH_MAX]; /* empty if results are not to be saved */
    const char *report_path;  /* or NULL */
};

/* Makes sure that the files can be written, so that a long run is not lost to a misspelt path, and
 * that they replace no input. */
MUST_USE bool result_files_prepare(struct result_files *files, const struct bench_options *options,
                                   struct error *error);

/* Replaces the files. The JSON is one object for one run, and an array if `is_list`. */
MUST_USE bool result_files_write(const struct result_files *files, const json_t *results,
                                 bool is_list, struct error *error);

/* Appends the runs in a saved file to `results`. One with no label gets the file's name. */
MUST_USE bool result_files_read(struct text path_text, json_t *results, struct error *error);
