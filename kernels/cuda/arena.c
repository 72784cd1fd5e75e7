#include "kernels/cuda/arena.h"

#include <stdlib.h>

struct arena_block {
    struct arena_block *older;
    void *memory;
};

void *arena_alloc(struct arena *arena, size_t bytes)
{
    struct error *error = &arena->device->base.error;
    struct arena_block *block = malloc(sizeof *block);
    if (!block) {
        error_set(error, "out of memory");
        return NULL;
    }
    *block = (struct arena_block){arena->newest, gpu_alloc(arena->device->gpu, bytes, error)};
    arena->newest = block;
    return block->memory;
}

void arena_release(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        gpu_free(arena->device->gpu, block->memory);
        free(block);
    }
}
