#include "tests/support/devices.h"

#include <stdio.h>
#include <string.h>

#include "base/check.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/device.h"
#include "kernels/reference/reference.h"

enum { TEST_THREADS = 2 };

extern const struct cpu_kernels kernels_avx512_on_host;

struct sluice_device *test_device;
const char *test_device_name;

static bool is_named(const char *name)
{
    return strcmp(test_device_name, name) == 0;
}

static struct sluice_device *open_named(uint32_t threads, struct error *error)
{
    if (is_named("reference")) return reference_device_open(error);
    if (is_named("cuda")) return device_open("cuda", 0, error);
    if (is_named("cuda-on-host")) return sluice_cuda_open(SLUICE_VERSION, error);
    const struct cpu_kernels *kernels =
        is_named("avx512-on-host") ? &kernels_avx512_on_host : cpu_find_kernels(test_device_name);
    if (kernels) return cpu_device_open(kernels, threads, error);
    error_set(error, "no such device on this machine");
    return NULL;
}

struct sluice_device *test_device_open(uint32_t threads)
{
    struct error error;
    struct sluice_device *device = open_named(threads, &error);
    if (!device) fail_msg("%s: %s", test_device_name, error.message);
    return device;
}

bool test_device_is_exact(void)
{
    return !is_named("cuda") && !is_named("cuda-on-host");
}

bool test_device_is_cpu(void)
{
    return test_device_is_exact() && !is_named("reference");
}

bool test_device_is_slow(void)
{
    return is_named("reference") || is_named("cuda-on-host") || is_named("avx512-on-host");
}

static bool passes_on(const char *name, const struct CMUnitTest *tests, size_t test_count)
{
    struct error error;
    test_device_name = name;
    test_device = open_named(TEST_THREADS, &error);
    if (!test_device) {
        fprintf(stderr, "%s: %s\n", name, error.message);
        return false;
    }
    printf("On %s (%s)\n", name, test_device->description);
    int failures = _cmocka_run_group_tests(name, tests, test_count, NULL, NULL);
    sluice_device_close(test_device);
    return failures == 0;
}

int test_on_devices(int argc, char **argv, const struct CMUnitTest *tests, size_t test_count)
{
    bool passed = true;
    for (int i = 1; i < argc; i++)
        passed &= passes_on(argv[i], tests, test_count);
    if (argc > 1) return !passed;

    static const char *const everywhere[] = {"reference", "portable", "avx512-on-host",
                                             "cuda-on-host"};
    static const char *const where_present[] = {"avx2", "avx512f", "avx512vnni", "avx512"};
    for (size_t i = 0; i < COUNT_OF(everywhere); i++)
        passed &= passes_on(everywhere[i], tests, test_count);
    for (size_t i = 0; i < COUNT_OF(where_present); i++) {
        if (cpu_find_kernels(where_present[i]))
            passed &= passes_on(where_present[i], tests, test_count);
        else
            printf("Not on %s: this processor lacks it\n", where_present[i]);
    }
    return !passed;
}
