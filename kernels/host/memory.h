/* The memory operations of a device that computes in the process's own memory. */
#pragma once

#include "kernels/device.h"

enum { CACHE_LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };

struct device_memory host_memory(struct sluice_device *device);
/* Large blocks ask for huge pages, from which reads are up to half again as fast. */
void *host_alloc(struct sluice_device *device, size_t bytes);
void host_free(struct sluice_device *device, void *memory);
bool host_copy(struct sluice_device *device, void *to, const void *from, size_t bytes);
bool host_state_reset(struct sluice_device *device, const struct sluice_state *state);

/* Their entries in a `struct device_ops`. */
#define HOST_MEMORY_OPS                                                                            \
    .memory = host_memory, .alloc = host_alloc, .free = host_free, .upload = host_copy,            \
    .download = host_copy, .state_reset = host_state_reset
