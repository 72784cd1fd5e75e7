#pragma once

#include <stdint.h>

#include "base/macros.h"

/* Writes one line to standard error, whole, from any thread. Control characters become '?'.
 * Never pass a prompt, a key or a token. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* The same for a thread that must not wait. If standard error is full, the line is only counted,
 * and the next one that is written follows a line with that count. */
PRINTF_LIKE(2) void log_line_or_drop(uint64_t *dropped_count, const char *format, ...);
