#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/error.h"

MUST_USE static inline bool path_join(char path[PATH_MAX], const char *folder, const char *name,
                                      struct error *error)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX) return true;
    return FAIL(error, "the path of %s is too long", name);
}
