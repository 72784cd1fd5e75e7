#include "base/folders.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool folders_make_parents(const char *path, struct error *error)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path) >= PATH_MAX)
            return FAIL(error, "a path is too long");
        if (folder[0] && mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
            return FAIL(error, "%s: %s", folder, strerror(errno));
    }
    return true;
}
