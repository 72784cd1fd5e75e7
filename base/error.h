/* A function that the world can make fail returns false or NULL, and says why in a `struct error`:
 * one line for the user, with no final full stop, that names the file or value and the cause. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

BEGIN_C

struct error {
    char message[512];
};

/* Control characters become '?', so that quoted input cannot start a line of its own. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

/* Puts "CONTEXT: " before the message. */
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

/* For `return FAIL(error, ...)` in a function that returns bool. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_NO_MEMORY(error) FAIL(error, "out of memory")
/* The same after a call that failed, to say where: `return read(...) || FAIL_IN(error, ...)`. */
#define FAIL_IN(error, ...) (error_prefix(error, __VA_ARGS__), false)

END_C
