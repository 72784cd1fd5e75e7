/* Products that four consecutive warps start together and that run while they go on: sm_90a's
 * wgmma. Other cards, and the host, get the same results at once from the wrappers of ptx.cuh.
 *
 * The second operand is a panel in shared memory: lines of 64 bf16, which start on PANEL_ALIGNMENT
 * and whose vectors are where panel_offset() says. */
#pragma once

#include <type_traits>

#include "kernels/cuda/ptx.cuh"

constexpr uint32_t PANEL_LINES = 64, PANEL_BANDS = PANEL_LINES / 8;
constexpr uint32_t PANEL_LINE_BYTES = 128, PANEL_ALIGNMENT = 8 * PANEL_LINE_BYTES;

DEVICE_INLINE uint32_t panel_offset(uint32_t line, uint32_t vector)
{
    return line * PANEL_LINE_BYTES + (vector ^ line % 8) * sizeof(uint4);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/* The first place for a panel from `shared` on. */
DEVICE_INLINE char *align_panel(char *shared)
{
    return shared + -shared_address(shared) % PANEL_ALIGNMENT;
}

/* Each thread calls this between its writes to a panel and the barrier. */
DEVICE_INLINE void publish_panel()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Keeps the compiler from moving work on a register across this place. */
DEVICE_INLINE void settle(uint32_t &word)
{
    asm volatile("" : "+r"(word));
}

DEVICE_INLINE void settle(float &value)
{
    asm volatile("" : "+f"(value));
}

/* Comes between the writes to the products' registers and the products. */
DEVICE_INLINE void warpgroup_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/* For each band of 8 lines, as mma_16x8x16() with columns 16 * step onward of the panel. */
DEVICE_INLINE void warpgroup_multiply(float (*sums)[4], const uint32_t (&a)[4], const char *panel,
                                      uint32_t step)
{
    /* In units of 16 bytes: the address, an unused stride, that of the bands; then the swizzle. */
    uint64_t descriptor = (shared_address(panel) / 16 + 2 * step) | 1 << 16 |
                          uint64_t{PANEL_ALIGNMENT / 16} << 32 | uint64_t{1} << 62;
#define BAND(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "
                 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
                 "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "
                 "{%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
                 : BAND(0), BAND(1), BAND(2), BAND(3), BAND(4), BAND(5), BAND(6), BAND(7)
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor)
                 : "memory");
#undef BAND
}

/* Closes a group of products. */
DEVICE_INLINE void warpgroup_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for all but the last PENDING groups. Until then their operands must not change. */
template <uint32_t PENDING>
DEVICE_INLINE void warpgroup_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

#else

DEVICE_INLINE char *align_panel(char *shared)
{
    return shared;
}

DEVICE_INLINE void publish_panel()
{
}

template <typename T>
DEVICE_INLINE void settle(T &)
{
}

DEVICE_INLINE void warpgroup_begin()
{
}

DEVICE_INLINE void warpgroup_multiply(float (*sums)[4], const uint32_t (&a)[4], const char *panel,
                                      uint32_t step)
{
    uint32_t lane = threadIdx.x % WARP_LANES;
    const char *own = panel + panel_offset(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2);
#pragma unroll
    for (uint32_t band = 0; band < PANEL_BANDS; band += 2) {
        uint32_t b[4];
        load_matrices(b, own + band * 8 * PANEL_LINE_BYTES);
        mma_16x8x16<SLUICE_BF16>(sums[band], a, b[0], b[1]);
        mma_16x8x16<SLUICE_BF16>(sums[band + 1], a, b[2], b[3]);
    }
}

/* The barrier keeps the next group's loads from being moved up, which would spill registers. */
DEVICE_INLINE void warpgroup_commit()
{
    warp_barrier();
}

template <uint32_t PENDING>
DEVICE_INLINE void warpgroup_wait()
{
}

#endif

template <typename T, size_t COUNT>
DEVICE_INLINE void settle_all(T (&array)[COUNT])
{
#pragma unroll
    for (T &each : array) {
        if constexpr (std::is_array_v<T>)
            settle_all(each);
        else
            settle(each);
    }
}
