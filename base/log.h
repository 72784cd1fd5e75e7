#pragma once

#include "base/macros.h"

/* Writes one line to standard error, whole, from any thread. Control characters become '?'.
 * Never pass a prompt, a key or a token. */
PRINTF_LIKE(1) void log_line(const char *format, ...);
