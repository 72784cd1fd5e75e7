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
        finish_pair(job.epilogue.kind, targets[i], pairs[i]);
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
    bool needs_epilogue = job.linear.bias || !job.epilogue.sums;
    if (!needs_epilogue) {
        call.sums = job.epilogue.sums;
        call.adds = job.epilogue.kind == EPILOGUE_ADD;
    }
    matmul_run(matmul, &call);
    uint32_t runs = DIVIDE_UP(job.linear.outputs, 2 * THREAD_PAIRS * BLOCK_THREADS);
    if (needs_epilogue) queue_kernel<finish_sums>(device, {job.rows, runs}, 0, job);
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
    struct product job = *product;
    if (job.norm.residual && !few_rows::can_normalize(job)) {
        queue_kernel<normalize>(device, job.rows, sizeof(block_exchange), job);
        job.norm = {};
    }
    if (job.rows <= MOST_FEW_ROWS)
        few_rows::launch(device, job);
    else
        launch_many_rows(device, matmul, job);
}
