#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/log.h"

enum { BAR_STEPS = 1000, LINE_STEPS = 4, SMALL_JOB_MB = 50 };

static const char FULL_BAR[] = "##############################";

struct progress progress_start(const char *verb, uint64_t total_bytes)
{
    return (struct progress){verb, .total_bytes = total_bytes,
                             .on_terminal = isatty(STDERR_FILENO)};
}

void progress_show(struct progress *progress, uint64_t current_file_bytes)
{
    double done_mb = (progress->finished_bytes + current_file_bytes) / 1e6;
    double total_mb = progress->total_bytes / 1e6;
    double share = total_mb > 0 ? done_mb / total_mb : 1;
    unsigned line_steps = total_mb < SMALL_JOB_MB ? 1 : LINE_STEPS;
    unsigned steps = share * (progress->on_terminal ? BAR_STEPS : line_steps);
    if (steps == progress->steps_shown) return;
    progress->steps_shown = steps;
    if (!progress->on_terminal) {
        log_line("%s %.1f of %.1f MB", progress->verb, done_mb, total_mb);
        return;
    }
    int width = sizeof FULL_BAR - 1;
    fprintf(stderr, "\r[%-*.*s] %3d%%  %.1f of %.1f MB", width, (int)(share * width), FULL_BAR,
            (int)(share * 100), done_mb, total_mb);
    progress->bar_is_showing = true;
}

void progress_pause(struct progress *progress)
{
    if (progress->bar_is_showing) fputc('\n', stderr);
    progress->bar_is_showing = false;
}
