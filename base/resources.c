#include "base/resources.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/name_list.h"

enum { LINE_BYTES_MAX = 2 * PATH_MAX, CPUS_MAX = 8192, KIB = 1024 };

/* The folder of this process's control group in one hierarchy. */
struct cgroup {
    char path[PATH_MAX];
    size_t mount_length; /* this much of `path` is the topmost group that can be seen */
    bool is_v2;
};

static FILE *open_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* Reads up to two numbers from the first line that starts with `key`, and returns how many there
 * were. "max" and -1, the two spellings of no limit, are not numbers. */
static size_t read_numbers(const char *folder, const char *name, const char *key, size_t numbers[2])
{
    FILE *file = open_file(folder, name);
    if (!file) return 0;
    char line[LINE_BYTES_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    size_t count = 0;
    for (char *at = line + strlen(key), *end; found && count < 2; at = end) {
        long long number = strtoll(at, &end, 10);
        if (end == at || number < 0) break;
        numbers[count++] = (size_t)number;
    }
    return count;
}

static size_t read_number(const char *folder, const char *name, const char *key, size_t fallback)
{
    size_t numbers[2];
    return read_numbers(folder, name, key, numbers) ? numbers[0] : fallback;
}

/* Sets `group->path` to the group's name within its hierarchy. A controller that is bound to a v1
 * hierarchy is absent from the v2 one. */
static bool find_membership(const char *root, const char *controller, struct cgroup *group)
{
    FILE *file = open_file(root, "proc/self/cgroup");
    if (!file) return false;
    bool found = false;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line; /* ID:CONTROLLERS:PATH */
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest) continue;
        bool is_v2 = *controllers == '\0';
        if (is_v2 ? found : !joined_names_have(controllers, ',', controller)) continue;
        snprintf(group->path, sizeof group->path, "%s", strsep(&rest, "\n"));
        group->is_v2 = is_v2;
        found = true;
    }
    fclose(file);
    return found;
}

/* Turns the group's name into a folder, if `line` of mountinfo mounts its hierarchy. A container
 * may see only a subtree; when that does not hold the name, its top is the best that is known. */
static bool place_under_mount(const char *root, char *line, const char *controller,
                              struct cgroup *group)
{
    char subtree[PATH_MAX], mount_point[PATH_MAX], type[16], options[256];
    const char *tail = strstr(line, " - ");
    if (!tail || sscanf(line, "%*s %*s %*s %4095s %4095s", subtree, mount_point) != 2 ||
        sscanf(tail, " - %15s %*s %255s", type, options) != 2)
        return false;
    if (strcmp(type, group->is_v2 ? "cgroup2" : "cgroup") != 0) return false;
    if (!group->is_v2 && !joined_names_have(options, ',', controller)) return false;

    size_t hidden = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    bool inside = strncmp(group->path, subtree, hidden) == 0 && group->path[hidden] == '/' &&
                  !strstr(group->path, "/..");
    struct cgroup placed = {.mount_length = strlen(root) + strlen(mount_point),
                            .is_v2 = group->is_v2};
    if (snprintf(placed.path, sizeof placed.path, "%s%s%s", root, mount_point,
                 inside ? group->path + hidden : "") >= PATH_MAX)
        return false;
    *group = placed;
    return true;
}

static bool cgroup_find(const char *root, const char *controller, struct cgroup *group)
{
    if (!find_membership(root, controller, group)) return false;
    FILE *file = open_file(root, "proc/self/mountinfo");
    if (!file) return false;
    bool found = false;
    char line[LINE_BYTES_MAX];
    while (!found && fgets(line, sizeof line, file))
        found = place_under_mount(root, line, controller, group);
    fclose(file);
    return found;
}

static bool cgroup_go_up(struct cgroup *group)
{
    char *slash = strrchr(group->path + group->mount_length, '/');
    if (slash) *slash = '\0';
    return slash != NULL;
}

/* Rounded down: threads that wait for each other all stall when one of them is throttled. */
static size_t cpu_quota(const struct cgroup *group)
{
    size_t microseconds[2] = {0}; /* of CPU time, and of the period in which it may be used */
    if (group->is_v2) {
        read_numbers(group->path, "cpu.max", "", microseconds);
    } else {
        microseconds[0] = read_number(group->path, "cpu.cfs_quota_us", "", 0);
        microseconds[1] = read_number(group->path, "cpu.cfs_period_us", "", 0);
    }
    return microseconds[0] && microseconds[1] ? microseconds[0] / microseconds[1] : SIZE_MAX;
}

static void limit_memory(const struct cgroup *group, struct resources *resources)
{
    const char *path = group->path;
    bool is_v2 = group->is_v2;
    size_t limit = read_number(path, is_v2 ? "memory.max" : "memory.limit_in_bytes", "", SIZE_MAX);
    size_t used = read_number(path, is_v2 ? "memory.current" : "memory.usage_in_bytes", "", 0);
    /* A file that was read twice is on the active list, and is as easy to drop. */
    size_t cache =
        read_number(path, "memory.stat", is_v2 ? "inactive_file " : "total_inactive_file ", 0) +
        read_number(path, "memory.stat", is_v2 ? "active_file " : "total_active_file ", 0);
    size_t held = used - MIN(cache, used);
    resources->memory_total = MIN(resources->memory_total, limit);
    resources->memory_free = MIN(resources->memory_free, limit - MIN(held, limit));
}

static size_t cpus_in_affinity_mask(void)
{
    cpu_set_t mask[CPUS_MAX / CPU_SETSIZE];
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

static size_t machine_memory(const char *root, const char *meminfo_key, int sysconf_name)
{
    size_t without_proc = (size_t)sysconf(sysconf_name) * ((size_t)sysconf(_SC_PAGESIZE) / KIB);
    return read_number(root, "proc/meminfo", meminfo_key, without_proc) * KIB;
}

struct resources resources_read(const char *root)
{
    struct resources resources = {
        .memory_total = machine_memory(root, "MemTotal:", _SC_PHYS_PAGES),
        .memory_free = machine_memory(root, "MemAvailable:", _SC_AVPHYS_PAGES),
    };
    struct cgroup group;
    for (bool more = cgroup_find(root, "memory", &group); more; more = cgroup_go_up(&group))
        limit_memory(&group, &resources);

    size_t threads = cpus_in_affinity_mask();
    for (bool more = cgroup_find(root, "cpu", &group); more; more = cgroup_go_up(&group)) {
        size_t quota = cpu_quota(&group);
        threads = MIN(threads, quota);
    }
    resources.threads = (uint32_t)MAX(threads, 1);
    return resources;
}
