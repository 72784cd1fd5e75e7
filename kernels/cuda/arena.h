/* Device memory that is freed all at once. */
#pragma once

#include "kernels/cuda/device.h"

struct arena {
    struct cuda_device *device;
    struct arena_block *newest;
};

/* `bytes` of device memory, not initialised. On failure, says why in the device's error. */
void *arena_alloc(struct arena *arena, size_t bytes);
void arena_release(struct arena *arena);
