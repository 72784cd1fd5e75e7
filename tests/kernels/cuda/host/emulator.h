/* Runs a CUDA kernel on the host, with a fiber for each thread of a block.
 *
 * It picks the legal schedule that hurts most. Blocks run one at a time in shuffled order. A warp
 * runs as far as it can before another starts, and a lane as far as its next warp operation, so a
 * missing barrier reads stale data. Shared memory starts as NaN. An asynchronous copy turns its
 * target to NaN at once and delivers at its wait. It does not model memory ordering between blocks,
 * the rounding inside a tensor core, or time.
 *
 * A broken rule of the GPU is reported on stderr and aborts. */
#pragma once

#include <stddef.h>

#include "tests/kernels/cuda/host/cuda_language.h"

namespace emulator
{

constexpr uint32_t LANES = 32;
constexpr size_t MOST_SHARED_BYTES = 99 << 10; /* of a block on sm_86 and sm_89, the smallest */

struct kernel_call {
    dim3 grid;
    uint32_t threads;
    size_t shared_bytes;
    void (*body)(const void *arguments);
    const void *arguments;
};

void run(const kernel_call &call);

/* The rest is for the running kernel. */

[[noreturn]] void fail(const char *fault);

inline void require_aligned(const void *address, size_t bytes)
{
    if ((uintptr_t)address % bytes) fail("misaligned vector access");
}

void *shared_memory();
/* That the 16 bytes at `address` are aligned, and in the block's shared memory. */
void require_shared_vector(const void *address);

void block_barrier();
void note_wait_for_earlier_kernels();

/* Waits for the whole warp. The last lane to arrive runs `operation` on all lanes' operands. */
using warp_operation = void(void *const operands[LANES]);
void rendezvous(warp_operation *operation, void *operands);

void copy_async(void *shared, const uint4 &data);
void copy_commit();
void copy_wait(uint32_t pending_groups);

} // namespace emulator
