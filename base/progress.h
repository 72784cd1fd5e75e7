/* The progress of a download or a load, on standard error: a bar on a terminal, else a few lines.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *verb; /* "downloaded" */
    uint64_t total_bytes;
    uint64_t finished_bytes; /* of the files before the current one; the caller adds to it */
    bool on_terminal, bar_is_showing;
    unsigned steps_shown;
};

struct progress progress_start(const char *verb, uint64_t total_bytes);
void progress_show(struct progress *progress, uint64_t current_file_bytes);
/* Ends the bar's line, so that something else can be printed. */
void progress_pause(struct progress *progress);
