#pragma once

#include <string.h>

#include "base/error.h"
#include "tests/support/testing.h"

static inline void assert_error_names(const struct error *error, const char *part)
{
    if (!strstr(error->message, part)) fail_msg("\"%s\" lacks \"%s\"", error->message, part);
}
