#include <sched.h>

#include "base/resources.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#define V2_MOUNT "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS(subtree)                                                                         \
    "31 30 0:27 " subtree " /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"                  \
    "32 30 0:28 " subtree " /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"        \
    "33 30 0:29 " subtree " /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"                  \
    "34 30 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"

enum { MACHINE_TOTAL = 8000 * 1024, MACHINE_FREE = 6000 * 1024 };

static void make_machine(const char *root, const char *membership, const char *mounts)
{
    file_write_string(root, "proc/meminfo",
                      "MemTotal:    8000 kB\nMemFree:    10 kB\nMemAvailable:    6000 kB\n");
    file_write_string(root, "proc/self/cgroup", membership);
    file_write_string(root, "proc/self/mountinfo", mounts);
}

static cpu_set_t affinity(void)
{
    cpu_set_t mask;
    assert_int_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    return mask;
}

static uint32_t all_cpus(void)
{
    cpu_set_t mask = affinity();
    return CPU_COUNT(&mask);
}

static void expect(const char *root, uint32_t threads, size_t memory_total, size_t memory_free)
{
    struct resources resources = resources_read(root);
    assert_int_equal(resources.threads, threads);
    assert_int_equal(resources.memory_total, memory_total);
    assert_int_equal(resources.memory_free, memory_free);
}

static void groups_without_limits_leave_the_whole_machine(void **state)
{
    make_machine(*state, "0::/app\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/app/cpu.max", "max 100000\n");
    file_write_string(*state, "sys/fs/cgroup/app/memory.max", "max\n");
    file_write_string(*state, "sys/fs/cgroup/app/memory.current", "5000\n");
    expect(*state, all_cpus(), MACHINE_TOTAL, MACHINE_FREE);

    make_machine(*state, "4:memory:/\n2:cpu,cpuacct:/\n", V1_MOUNTS("/"));
    file_write_string(*state, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    file_write_string(*state, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    file_write_string(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes",
                      "9223372036854771712\n");
    expect(*state, all_cpus(), MACHINE_TOTAL, MACHINE_FREE);
}

static void a_quota_gives_whole_cpus_and_at_least_one(void **state)
{
    make_machine(*state, "0::/\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/cpu.max", "20000 100000\n");
    expect(*state, 1, MACHINE_TOTAL, MACHINE_FREE);
    file_write_string(*state, "sys/fs/cgroup/cpu.max", "150000 100000\n");
    expect(*state, 1, MACHINE_TOTAL, MACHINE_FREE);
    file_write_string(*state, "sys/fs/cgroup/cpu.max", "100000 50000\n");
    expect(*state, MIN(2, all_cpus()), MACHINE_TOTAL, MACHINE_FREE);
}

static void affinity_caps_a_larger_quota(void **state)
{
    make_machine(*state, "0::/\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/cpu.max", "400000 100000\n");
    cpu_set_t before = affinity(), one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    uint32_t threads = resources_read(*state).threads;
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(threads, 1);
}

static void file_cache_counts_as_free_and_shared_memory_does_not(void **state)
{
    make_machine(*state, "0::/\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/memory.max", "1000\n");
    file_write_string(*state, "sys/fs/cgroup/memory.current", "1000\n");
    file_write_string(*state, "sys/fs/cgroup/memory.stat",
                      "anon 100\nfile 900\nshmem 50\ninactive_file 250\nactive_file 600\n");
    expect(*state, all_cpus(), 1000, 850);
}

static void a_group_over_its_limit_has_nothing_free(void **state)
{
    make_machine(*state, "0::/\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/memory.max", "1000\n");
    file_write_string(*state, "sys/fs/cgroup/memory.current", "1200\n");
    expect(*state, all_cpus(), 1000, 0);
}

static void the_tightest_ancestor_decides(void **state)
{
    make_machine(*state, "0::/node/pod/app\n", V2_MOUNT);
    file_write_string(*state, "sys/fs/cgroup/node/pod/app/cpu.max", "800000 100000\n");
    file_write_string(*state, "sys/fs/cgroup/node/pod/memory.max", "2000\n");
    file_write_string(*state, "sys/fs/cgroup/node/pod/memory.current", "100\n");
    file_write_string(*state, "sys/fs/cgroup/node/cpu.max", "100000 100000\n");
    file_write_string(*state, "sys/fs/cgroup/node/memory.max", "5000\n");
    file_write_string(*state, "sys/fs/cgroup/node/memory.current", "4300\n");
    file_write_string(*state, "sys/fs/memory.max", "1\n");
    expect(*state, 1, 2000, 700);
}

static void v1_controllers_are_read_beside_an_empty_v2_hierarchy(void **state)
{
    make_machine(*state, "4:memory:/box/job\n3:cpuset:/other\n2:cpu,cpuacct:/box/job\n0::/\n",
                 V1_MOUNTS("/box"));
    file_write_string(*state, "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
    file_write_string(*state, "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    file_write_string(*state, "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
    file_write_string(*state, "sys/fs/cgroup/memory/job/memory.usage_in_bytes", "900\n");
    file_write_string(*state, "sys/fs/cgroup/memory/job/memory.stat",
                      "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 300\n");
    expect(*state, 1, 1000, 600);
}

static void a_container_that_cannot_see_its_path_uses_the_mounted_group(void **state)
{
    file_write_string(*state, "sys/fs/cgroup/memory.max", "3000\n");
    file_write_string(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
    file_write_string(*state, "sys/fs/outside/memory.max", "1\n");
    make_machine(*state, "0::/system.slice/docker-1.scope\n", V2_MOUNT);
    expect(*state, all_cpus(), 3000, 3000);
    make_machine(*state, "0::/../outside\n", V2_MOUNT);
    expect(*state, all_cpus(), 3000, 3000);
    make_machine(*state, "4:memory:/docker/1\n", V1_MOUNTS("/docker/1"));
    expect(*state, all_cpus(), 4000, 4000);
    make_machine(*state, "4:memory:/\n", V1_MOUNTS("/docker/1"));
    expect(*state, all_cpus(), 4000, 4000);
}

static void memory_is_known_with_or_without_proc(void **state)
{
    struct resources with = resources_read(""), without = resources_read(*state);
    assert_in_range(with.memory_free, 1, with.memory_total);
    assert_in_range(without.memory_free, 1, without.memory_total);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(groups_without_limits_leave_the_whole_machine),
        folder_test(a_quota_gives_whole_cpus_and_at_least_one),
        folder_test(affinity_caps_a_larger_quota),
        folder_test(file_cache_counts_as_free_and_shared_memory_does_not),
        folder_test(a_group_over_its_limit_has_nothing_free),
        folder_test(the_tightest_ancestor_decides),
        folder_test(v1_controllers_are_read_beside_an_empty_v2_hierarchy),
        folder_test(a_container_that_cannot_see_its_path_uses_the_mounted_group),
        folder_test(memory_is_known_with_or_without_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
