/* Built twice, for the GPU and for the emulator. Both must give the results stated here, which
 * holds each wrapper's host version against its instruction. */
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/runtime.h"
#include "kernels/dtype.h"
#include "tests/support/testing.h"

namespace
{

constexpr uint32_t SHARED_BYTES = 1024;

/* A warp's memory. Lane i writes `words[i]` or `reals[i]`. */
struct alignas(16) exchange {
    uint16_t halves[512];
    float inputs[WARP_LANES];
    uint32_t words[WARP_LANES][8];
    float reals[WARP_LANES][4];
    uint32_t counters[3];
};

using lane_function = void(exchange &memory, uint32_t lane);

template <lane_function *FUNCTION>
__global__ void probe_kernel(exchange *memory)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    FUNCTION(*memory, threadIdx.x);
}

template <lane_function *FUNCTION>
void run_warp(void **state, exchange &memory)
{
    gpu *card = static_cast<gpu *>(*state);
    sluice_device device = {};
    device.stream = gpu_stream(card);
    auto *copy = static_cast<exchange *>(gpu_alloc(card, sizeof memory, &device.error));
    assert_non_null(copy);
    gpu_copy(card, copy, &memory, sizeof memory);
    assert_true(launch<probe_kernel<FUNCTION>>(&device, {1, WARP_LANES, SHARED_BYTES}, copy));
    gpu_copy(card, &memory, copy, sizeof memory);
    if (!gpu_wait(card, &device.error)) fail_msg("%s", device.error.message);
    gpu_free(card, copy);
}

exchange numbered_halves()
{
    exchange memory = {};
    for (size_t i = 0; i < COUNT_OF(memory.halves); i++)
        memory.halves[i] = i + 1;
    return memory;
}

__host__ __device__ uint32_t pair_at(const uint16_t *halves, uint32_t index, uint32_t step)
{
    return halves[index] | (uint32_t)halves[index + step] << 16;
}

/* `halves` is a[16][16], then b[16][8]. */
template <sluice_dtype TYPE>
__device__ void multiply(exchange &memory, uint32_t lane)
{
    uint32_t g = lane / 4, t = lane % 4, a[4];
    for (uint32_t i = 0; i < 4; i++)
        a[i] = pair_at(memory.halves, (g + i % 2 * 8) * 16 + i / 2 * 8 + 2 * t, 1);
    const uint16_t *b = memory.halves + 256;
    mma_16x8x16<TYPE>(memory.reals[lane], a, pair_at(b, 2 * t * 8 + g, 8),
                      pair_at(b, (2 * t + 8) * 8 + g, 8));
}

template <sluice_dtype TYPE>
void mma_adds_the_matrix_product(void **state)
{
    exchange memory = {};
    dice dice = {1, 0};
    for (size_t i = 0; i < COUNT_OF(memory.halves); i++)
        dtype_store(memory.halves, TYPE, i, (float)dice_between(&dice, 0, 30) - 15);
    for (uint32_t i = 0; i < 128; i++)
        memory.reals[i / 4][i % 4] = i;
    run_warp<multiply<TYPE>>(state, memory);
    for (uint32_t i = 0; i < 128; i++) {
        uint32_t lane = i / 4, row = lane / 4 + i % 4 / 2 * 8, column = lane % 4 * 2 + i % 2;
        float want = i;
        for (uint32_t k = 0; k < 16; k++)
            want += dtype_load(memory.halves, TYPE, row * 16 + k) *
                    dtype_load(memory.halves, TYPE, 256 + k * 8 + column);
        assert_close(memory.reals[lane][i % 4], want, 0);
    }
}

__device__ void load_both_ways(exchange &memory, uint32_t lane)
{
    uint4 *rows = shared_memory<uint4>();
    rows[lane ^ 5] = reinterpret_cast<const uint4 *>(memory.halves)[lane];
    warp_barrier();
    uint32_t plain[4], turned[4];
    load_matrices(plain, &rows[lane ^ 5]);
    load_matrices_transposed(turned, &rows[lane ^ 5]);
    for (uint32_t i = 0; i < 4; i++) {
        memory.words[lane][i] = plain[i];
        memory.words[lane][4 + i] = turned[i];
    }
}

void matrices_load_plain_and_transposed(void **state)
{
    exchange memory = numbered_halves();
    run_warp<load_both_ways>(state, memory);
    for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
        uint32_t g = lane / 4, t = lane % 4;
        for (uint32_t i = 0; i < 4; i++) {
            const uint16_t *matrix = memory.halves + 64 * i;
            assert_int_equal(memory.words[lane][i], pair_at(matrix, g * 8 + 2 * t, 1));
            assert_int_equal(memory.words[lane][4 + i], pair_at(matrix, 2 * t * 8 + g, 8));
        }
    }
}

__device__ void copy_in_two_groups(exchange &memory, uint32_t lane)
{
    uint4 *rows = shared_memory<uint4>(), *words = reinterpret_cast<uint4 *>(memory.words[lane]);
    prefetch_to_l2(memory.halves);
    copy_async(&rows[lane], memory.halves + 8 * lane, lane % 9 * 2);
    copy_commit();
    copy_async(pin_shared(&rows[WARP_LANES + lane]), memory.halves + 8 * lane);
    copy_commit();
    copy_wait<1>();
    words[0] = rows[lane];
    copy_wait<0>();
    block_barrier();
    words[1] = rows[WARP_LANES + (lane ^ 1)];
}

void copies_arrive_by_their_wait_and_fill_with_zeros(void **state)
{
    exchange memory = numbered_halves();
    run_warp<copy_in_two_groups>(state, memory);
    for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
        uint16_t want[16] = {};
        memcpy(want, memory.halves + 8 * lane, lane % 9 * 2);
        memcpy(want + 8, memory.halves + 8 * (lane ^ 1), 16);
        assert_memory_equal(memory.words[lane], want, sizeof want);
    }
}

__device__ void trade(exchange &memory, uint32_t lane)
{
    uint32_t *words = memory.words[lane];
    words[0] = shuffle(lane, lane * 7);
    words[1] = shuffle_xor(lane, 12);
    words[2] = shuffle_up(lane, 3);
    words[3] = shuffle_xor((uint64_t)lane << 32, 1) >> 32;
    words[4] = warp_ballot(lane % 3 == 0);
    atomic_add(&memory.counters[0], lane);
    atomic_max(&memory.counters[1], lane ^ 9);
    atomic_count(&memory.counters[2], 4);
    device_fence();
    warp_barrier();
    words[5] = load_from_l2(&memory.counters[0]);
}

void lanes_trade_values_and_count(void **state)
{
    exchange memory = {};
    run_warp<trade>(state, memory);
    for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
        uint32_t want[] = {lane * 7 % 32, lane ^ 12,  lane < 3 ? lane : lane - 3,
                           lane ^ 1,      0x49249249, 31 * 32 / 2};
        assert_memory_equal(memory.words[lane], want, sizeof want);
    }
    assert_int_equal(memory.counters[1], 31);
    assert_int_equal(memory.counters[2], 32 % 5);
}

template <sluice_dtype TYPE>
__device__ void convert(exchange &memory, uint32_t lane)
{
    memory.words[lane][0] = pack_pair<TYPE>(memory.inputs[lane], 1);
    float2 back = unpack_pair<TYPE>(memory.words[lane][0]);
    memory.reals[lane][0] = back.x;
    memory.reals[lane][1] = back.y;
}

template <sluice_dtype TYPE>
void pairs_round_to_nearest_even(void **state)
{
    const float awkward[] = {1 + 0x1p-8f, 1 + 0x3p-8f, 1 + 0x1p-11f, 1 + 0x3p-11f, 65519,
                             65520,       0x1p-25f,    0x3p-25f,     -INFINITY,    1e-39f};
    exchange memory = {};
    dice dice = {2, 0};
    for (uint32_t lane = 0; lane < WARP_LANES; lane++)
        memory.inputs[lane] = lane < COUNT_OF(awkward) ? awkward[lane] : dice_float(&dice, 100);
    run_warp<convert<TYPE>>(state, memory);
    for (uint32_t lane = 0; lane < WARP_LANES; lane++) {
        uint16_t want[2];
        dtype_store(want, TYPE, 0, memory.inputs[lane]);
        dtype_store(want, TYPE, 1, 1);
        assert_int_equal(memory.words[lane][0], pair_at(want, 0, 1));
        assert_close(memory.reals[lane][0], dtype_load(want, TYPE, 0), 0);
        assert_close(memory.reals[lane][1], 1, 0);
    }
}

/* The lane's number at bits 6 to 10 is zero, a subnormal, or one of the smallest normal values. */
__device__ void scale_up_and_down(exchange &memory, uint32_t lane)
{
    uint32_t tiny = lane << 6, both_signs = (tiny | 0x8000) << 16 | tiny;
    memory.words[lane][0] = scale_bf16_pair(both_signs, pack_pair<SLUICE_BF16>(0x1p127f, 0));
    memory.words[lane][1] = scale_bf16_pair(both_signs, pack_pair<SLUICE_BF16>(0.25f, 0));
}

void scaled_pairs_keep_subnormals(void **state)
{
    exchange memory = {};
    run_warp<scale_up_and_down>(state, memory);
    for (uint32_t i = 0; i < 2 * WARP_LANES; i++) {
        float product = bf16_to_float(i / 2 << 6) * (i % 2 ? 0.25f : 0x1p127f);
        uint16_t want[] = {bf16_from_float(product), bf16_from_float(-product)};
        assert_int_equal(memory.words[i / 2][i % 2], pair_at(want, 0, 1));
    }
}

__device__ void approximate(exchange &memory, uint32_t lane)
{
    memory.reals[lane][0] = fast_exp2(memory.inputs[lane]);
    memory.reals[lane][1] = fast_divide(3, memory.inputs[lane]);
}

void fast_functions_keep_their_bounds(void **state)
{
    const float exact[][2] = {{0, 1}, {-INFINITY, 0}, {-127, 0}, {INFINITY, INFINITY}};
    const double two_ulp = 0x1p-22;
    exchange memory = {};
    dice dice = {3, 0};
    for (uint32_t lane = 0; lane < WARP_LANES; lane++)
        memory.inputs[lane] = lane < COUNT_OF(exact) ? exact[lane][0] : dice_float(&dice, 100);
    run_warp<approximate>(state, memory);
    for (uint32_t lane = 0; lane < COUNT_OF(exact); lane++)
        assert_close(memory.reals[lane][0], exact[lane][1], 0);
    for (uint32_t lane = COUNT_OF(exact); lane < WARP_LANES; lane++) {
        double input = memory.inputs[lane];
        assert_close(memory.reals[lane][0] / exp2(input), 1, two_ulp);
        assert_close(memory.reals[lane][1] * input / 3, 1, two_ulp);
    }
}

int open_gpu(void **state)
{
    gpu_properties properties;
    error error;
    *state = gpu_open(&properties, &error);
    if (!*state) print_error("%s\n", error.message);
    return !*state;
}

int close_gpu(void **state)
{
    if (*state) gpu_close(static_cast<gpu *>(*state));
    return 0;
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(mma_adds_the_matrix_product<SLUICE_BF16>),
        cmocka_unit_test(mma_adds_the_matrix_product<SLUICE_FP16>),
        cmocka_unit_test(matrices_load_plain_and_transposed),
        cmocka_unit_test(copies_arrive_by_their_wait_and_fill_with_zeros),
        cmocka_unit_test(lanes_trade_values_and_count),
        cmocka_unit_test(pairs_round_to_nearest_even<SLUICE_BF16>),
        cmocka_unit_test(pairs_round_to_nearest_even<SLUICE_FP16>),
        cmocka_unit_test(scaled_pairs_keep_subnormals),
        cmocka_unit_test(fast_functions_keep_their_bounds),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
