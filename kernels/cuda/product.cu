#include "kernels/cuda/product.h"

#include "kernels/cuda/few_rows.cuh"

namespace
{

constexpr uint32_t THREAD_PAIRS = 4;

/* A block for each row. */
__global__ void __launch_bounds__(BLOCK_THREADS) normalize(const __grid_constant__ product job)
{
    uint32_t width = job.linear.inputs;
    let_next_kernel_start();
    auto *to = reinterpret_cast<uint4 *>(job.input + (size_t)blockIdx.x * width);
    normalize_rows(job.norm, width, blockIdx.x, 1,
                   [=](uint32_t, uint32_t index, uint4 vector) { to[index] = vector; });
}

/* The grid is rows by runs of outputs. */
__global__ void __launch_bounds__(BLOCK_THREADS) finish_sums(const __grid_constant__ product job)
{
    begin_short_kernel();
    size_t row = blockIdx.x;
    const float *sums = job.scratch + row * padded_outputs(job.linear.outputs);
    pair_target targets[THREAD_PAIRS];
    float2 pairs[THREAD_PAIRS];
#pragma unroll
    for (uint32_t i = 0; i < THREAD_PAIRS; i++) {
        uint32_t output = 2 * ((blockIdx.y * THREAD_PAIRS + i) * BLOCK_THREADS + threadIdx.x);
        bool is_inside = output < job.linear.outputs;
        pairs[i] = is_inside ? *reinterpret_cast<const float2 *>(sums + output) : float2{};
        targets[i] = find_target(job, row, output);
    }
#pragma unroll
    for (uint32_t i = 0; i < THREAD_PAIRS; i++)
        finish_pair(job.epilogue, targets[i], pairs[i]);
}

/* The epilogue with a norm: of a row for each block, or of a head for each warp. */
template <bool OF_HEADS>
__global__ void __launch_bounds__(BLOCK_THREADS) finish_normed(const __grid_constant__ product job)
{
    constexpr uint32_t TEAM = OF_HEADS ? WARP_LANES : BLOCK_THREADS;
    begin_short_kernel();
    const epilogue &to = job.epilogue;
    size_t row = blockIdx.x;
    uint32_t head = (blockIdx.y * BLOCK_THREADS + threadIdx.x) / TEAM, member = threadIdx.x % TEAM;
    uint32_t width = OF_HEADS ? to.head_size : job.linear.outputs, first = head * width;
    if (first >= job.linear.outputs) return;
    const float *sums = job.scratch + row * padded_outputs(job.linear.outputs) + first;
    auto biased = [&](uint32_t i) {
        float2 pair = reinterpret_cast<const float2 *>(sums)[i];
        const float *bias = job.linear.bias;
        return bias ? make_float2(pair.x + bias[first + 2 * i], pair.y + bias[first + 2 * i + 1])
                    : pair;
    };

    float squares = 0;
#pragma unroll 4
    for (uint32_t i = member; i < width / 2; i += TEAM) {
        float2 pair = biased(i);
        squares += fmaf(pair.x, pair.x, pair.y * pair.y);
    }
    squares = OF_HEADS ? warp_sum(squares) : block_sum(squares);
    float scale = norm_scale(squares, width, to.epsilon);
    const float *gain = !OF_HEADS || head < to.query_heads ? to.gain : to.key_gain;
    bool is_value = OF_HEADS && head >= to.query_heads + to.kv_heads;
    for (uint32_t i = member; i < width / 2; i += TEAM) {
        pair_target target = find_target(job, row, first + 2 * i);
        target.biases = {};
        float2 pair = biased(i);
        /* A head's gains are in the checkpoint's order, and its outputs in that of weights.h. */
        pair.x *= is_value ? 1 : scale * gain[OF_HEADS ? i : 2 * i];
        pair.y *= is_value ? 1 : scale * gain[OF_HEADS ? i + width / 2 : 2 * i + 1];
        finish_pair(to, target, pair);
    }
}

matmul_call call_into_scratch(const product &job)
{
    const linear &linear = job.linear;
    return {linear.weights, job.input, job.scratch, job.rows, padded_outputs(linear.outputs),
            linear.inputs,  false};
}

void launch_many_rows(cuda_device *device, matmul *matmul, const product &job)
{
    matmul_call call = call_into_scratch(job);
    bool needs_epilogue = job.linear.bias || !job.epilogue.sums || job.epilogue.softcap > 0;
    if (!needs_epilogue) {
        call.sums = job.epilogue.sums;
        call.adds = job.epilogue.kind == EPILOGUE_ADD;
    }
    matmul_run(matmul, &call);
    uint32_t runs = DIVIDE_UP(job.linear.outputs, 2 * THREAD_PAIRS * BLOCK_THREADS);
    if (needs_epilogue) queue_kernel<finish_sums>(device, {job.rows, runs}, 0, job);
}

void launch_fused(cuda_device *device, matmul *matmul, product job)
{
    if (job.norm.residual && !few_rows::can_normalize(job)) {
        queue_kernel<normalize>(device, job.rows, sizeof(block_exchange), job);
        job.norm = {};
    }
    if (job.rows <= MOST_FEW_ROWS)
        few_rows::launch(device, job);
    else
        launch_many_rows(device, matmul, job);
}

void launch_with_output_norm(cuda_device *device, matmul *matmul, const product &job)
{
    product bare = job;
    bare.linear.bias = nullptr;
    bare.epilogue = {};
    bare.epilogue.kind = EPILOGUE_STORE;
    bare.epilogue.sums = job.scratch;
    launch_fused(device, matmul, bare);
    if (job.epilogue.kind == EPILOGUE_QKV) {
        uint32_t heads = job.linear.outputs / job.epilogue.head_size;
        queue_kernel<finish_normed<true>>(device, {job.rows, DIVIDE_UP(heads, BLOCK_WARPS)}, 0,
                                          job);
    } else {
        queue_kernel<finish_normed<false>>(device, job.rows, sizeof(block_exchange), job);
    }
}

} // namespace

bool product_prepare(struct matmul *matmul, const struct product *product, struct error *error)
{
    matmul_call call = call_into_scratch(*product);
    for (call.rows = MOST_FEW_ROWS; call.rows < product->rows;) {
        call.rows = MIN(round_up_rows(call.rows + 1), product->rows);
        if (!matmul_prepare(matmul, &call, error)) return false;
    }
    return true;
}

void product_launch(struct cuda_device *device, struct matmul *matmul,
                    const struct product *product)
{
    if (product->epilogue.gain)
        launch_with_output_norm(device, matmul, *product);
    else
        launch_fused(device, matmul, *product);
}
