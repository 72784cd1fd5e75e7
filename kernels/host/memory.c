#include "kernels/host/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/resources.h"

struct device_memory host_memory(struct sluice_device *device)
{
    (void)device;
    struct resources resources = resources_read("");
    return (struct device_memory){resources.memory_total, resources.memory_free};
}

void *host_alloc(struct sluice_device *device, size_t bytes)
{
    bool is_huge = bytes >= HUGE_PAGE_BYTES;
    void *memory;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES, bytes) != 0) {
        error_set(&device->error, "out of memory: cannot allocate %zu bytes", bytes);
        return NULL;
    }
    /* Only advice: where it is refused, small pages serve. */
    if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

void host_free(struct sluice_device *device, void *memory)
{
    (void)device;
    free(memory);
}

bool host_copy(struct sluice_device *device, void *to, const void *from, size_t bytes)
{
    (void)device;
    memcpy(to, from, bytes);
    return true;
}

bool host_state_reset(struct sluice_device *device, const struct sluice_state *state)
{
    (void)device;
    size_t heads = (size_t)state->extent.rows * state->extent.heads;
    memset(state->accumulator, 0, heads * state->extent.head_size * sizeof(float));
    for (size_t i = 0; i < heads; i++) {
        state->maximum[i] = -INFINITY;
        state->sum[i] = 0;
    }
    return true;
}
