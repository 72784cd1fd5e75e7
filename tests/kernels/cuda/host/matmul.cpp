/* kernels/cuda/matmul.h on the host: a plain loop, which holds its callers to the header. */
#include "kernels/cuda/matmul.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "kernels/dtype.h"
#include "tests/kernels/cuda/host/queue.h"

struct matmul {
    struct gpu *gpu;
    std::vector<matmul_call> prepared;
};

namespace
{

bool is_aligned(const void *address)
{
    return (uintptr_t)address % 256 == 0;
}

bool is_prepared(const struct matmul *matmul, const matmul_call &call)
{
    return std::any_of(matmul->prepared.begin(), matmul->prepared.end(), [&](const auto &known) {
        return known.outputs == call.outputs && known.inputs == call.inputs &&
               known.rows >= call.rows;
    });
}

void multiply(const matmul_call &call)
{
    for (size_t row = 0; row < call.rows; row++)
        for (size_t output = 0; output < call.outputs; output++) {
            float sum = 0;
            for (size_t i = 0; i < call.inputs; i++)
                sum += bf16_to_float(call.input[row * call.inputs + i]) *
                       bf16_to_float(call.weights[output * call.inputs + i]);
            float &result = call.sums[row * call.outputs + output];
            result = call.adds ? result + sum : sum;
        }
}

} // namespace

struct matmul *matmul_create(struct gpu *gpu, struct error *)
{
    return new matmul{gpu, {}};
}

void matmul_destroy(struct matmul *matmul)
{
    delete matmul;
}

/* Touches the ends of the arrays instead of multiplying, which is enough for ASan. */
bool matmul_prepare(struct matmul *matmul, const struct matmul_call *call, struct error *)
{
    matmul->prepared.push_back(*call);
    gpu_enqueue(matmul->gpu, [call = *call] {
        size_t rows = call.rows, outputs = call.outputs;
        call.sums[rows * outputs - 1] = bf16_to_float(call.input[rows * call.inputs - 1]) *
                                        bf16_to_float(call.weights[outputs * call.inputs - 1]);
    });
    return true;
}

void matmul_run(struct matmul *matmul, const struct matmul_call *call)
{
    CHECK(is_prepared(matmul, *call) && call->outputs % 8 == 0 && call->inputs % 8 == 0);
    CHECK(is_aligned(call->weights) && is_aligned(call->input) && is_aligned(call->sums));
    gpu_enqueue(matmul->gpu, [call = *call] { multiply(call); });
}
