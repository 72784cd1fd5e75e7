/* What this process may use, given its affinity and its cgroup (v1 or v2) and that group's
 * ancestors. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct resources {
    uint32_t threads;    /* the smaller of the CPU quota and the CPUs in the affinity mask; >= 1 */
    size_t memory_total; /* bytes */
    size_t memory_free;  /* bytes; file cache that can be reclaimed counts as free */
};

/* `root` goes before the paths under /proc and /sys: "" for the real ones. */
struct resources resources_read(const char *root);
