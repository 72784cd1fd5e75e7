/* The CPU device. On one machine and build, a row's bits do not depend on the other rows of its
 * step, on how its sequence was cut into steps, or on the number of threads. */
#pragma once

#include "kernels/device.h"

struct cpu_kernels;

/* The build of the kernels that is called "avx512" (with BF16), "avx512vnni", "avx512f", "avx2" or
 * "portable"; NULL if this processor cannot run it. */
const struct cpu_kernels *cpu_find_kernels(const char *name);
const struct cpu_kernels *cpu_best_kernels(void);

/* 0 threads takes what the process may use. */
struct sluice_device *cpu_device_open(const struct cpu_kernels *kernels, uint32_t threads,
                                      struct error *error);
