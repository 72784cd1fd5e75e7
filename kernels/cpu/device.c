#include "kernels/cpu/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/resources.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/backend.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/pages.h"
#include "kernels/host/memory.h"

enum { MOST_THREADS = 1024 };

extern const struct cpu_kernels kernels_avx512, kernels_avx512vnni, kernels_avx512f, kernels_avx2,
    kernels_portable;

const struct cpu_kernels *cpu_find_kernels(const char *name)
{
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
    bool has_bf16 = has_vnni && __builtin_cpu_supports("avx512bf16");
    if (has_bf16 && strcmp(name, "avx512") == 0) return &kernels_avx512;
    if (has_vnni && strcmp(name, "avx512vnni") == 0) return &kernels_avx512vnni;
    if (has_avx512 && strcmp(name, "avx512f") == 0) return &kernels_avx512f;
    if (has_avx2 && strcmp(name, "avx2") == 0) return &kernels_avx2;
#endif
    return strcmp(name, "portable") == 0 ? &kernels_portable : NULL;
}

const struct cpu_kernels *cpu_best_kernels(void)
{
    const struct cpu_kernels *kernels = NULL;
#ifdef __x86_64__
    /* On Intel's cores the bf16 dot product does half the work of plain FMAs in the same time. */
    if (!__builtin_cpu_is("intel")) kernels = cpu_find_kernels("avx512");
#endif
    if (!kernels) kernels = cpu_find_kernels("avx512vnni");
    if (!kernels) kernels = cpu_find_kernels("avx512f");
    if (!kernels) kernels = cpu_find_kernels("avx2");
    return kernels ? kernels : &kernels_portable;
}

static void close_device(struct sluice_device *device)
{
    workers_free(cpu_device_of(device)->workers);
    free(device);
}

static const struct device_ops cpu_ops = {
    HOST_MEMORY_OPS,
    .close = close_device,
    .page_bytes = cpu_page_bytes,
    .write_kv = cpu_write_kv,
    .plan_create = cpu_plan_create,
    .plan_destroy = cpu_plan_destroy,
    .plan_set = cpu_plan_set,
    .attend = cpu_attend,
    .accumulate = cpu_accumulate,
    .finish = cpu_finish,
    .merge = cpu_merge,
    .backend_create = cpu_backend_create,
};

struct sluice_device *cpu_device_open(const struct cpu_kernels *kernels, uint32_t threads,
                                      struct error *error)
{
    if (threads > MOST_THREADS) {
        error_set(error, "%u threads are more than the limit of %d", threads, MOST_THREADS);
        return NULL;
    }
    if (threads == 0) threads = resources_read("").threads;
    struct workers *workers = workers_create(threads, error);
    if (!workers) return NULL;
    struct cpu_device *device = malloc(sizeof *device);
    if (!device) {
        workers_free(workers);
        error_set(error, "out of memory");
        return NULL;
    }
    *device = (struct cpu_device){{.ops = &cpu_ops, .is_host = true}, kernels, workers, threads};
    snprintf(device->base.description, sizeof device->base.description, "CPU, %s, %u thread%s",
             kernels->instruction_set, threads, threads == 1 ? "" : "s");
    return &device->base;
}
