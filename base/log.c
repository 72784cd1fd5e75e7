#include "base/log.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

/* One write of less than PIPE_BUF bytes, which a pipe that has any room takes at once. */
__attribute__((format(printf, 2, 0))) static void write_line(const char *before, const char *format,
                                                             va_list arguments)
{
    char line[1024];
    vsnprintf(line, sizeof line, format, arguments);
    text_mask_controls(line);
    fprintf(stderr, "%s%s\n", before, line);
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("", format, arguments);
    va_end(arguments);
}

void log_line_or_drop(uint64_t *dropped_count, const char *format, ...)
{
    struct pollfd watch = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&watch, 1, 0) != 1) {
        ++*dropped_count;
        return;
    }
    char notice[96] = "";
    if (*dropped_count > 0)
        snprintf(notice, sizeof notice, "dropped %" PRIu64 " lines while standard error was full\n",
                 *dropped_count);
    *dropped_count = 0;
    va_list arguments;
    va_start(arguments, format);
    write_line(notice, format, arguments);
    va_end(arguments);
}
