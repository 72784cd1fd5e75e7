#include "kernels/cuda/matmul.h"

#include <cublasLt.h>
#include <stdlib.h>

#include "base/check.h"

/* What NVIDIA recommends for Hopper. */
constexpr size_t WORKSPACE_BYTES = 32 << 20;

struct choice {
    struct choice *older;
    uint32_t rows, outputs, inputs;
    cublasLtMatmulAlgo_t algorithm;
};

struct matmul {
    struct gpu *gpu;
    cublasLtHandle_t library;
    void *workspace;
    struct choice *newest;
};

/* cuBLASLt is column-major, so it computes sums^T = weights * input^T. */
struct description {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t weights, input, sums;
};

static void note(struct gpu *gpu, const char *call, cublasStatus_t status)
{
    if (status != CUBLAS_STATUS_SUCCESS) gpu_fail(gpu, call, cublasLtGetStatusString(status));
}

#define CALL(gpu, function, ...) note(gpu, #function, function(__VA_ARGS__))

static void describe(struct gpu *gpu, const struct matmul_call *call, struct description *to)
{
    const cublasOperation_t transpose = CUBLAS_OP_T;
    CALL(gpu, cublasLtMatmulDescInit, &to->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    CALL(gpu, cublasLtMatmulDescSetAttribute, &to->operation, CUBLASLT_MATMUL_DESC_TRANSA,
         &transpose, sizeof transpose);
    CALL(gpu, cublasLtMatrixLayoutInit, &to->weights, CUDA_R_16BF, call->inputs, call->outputs,
         call->inputs);
    CALL(gpu, cublasLtMatrixLayoutInit, &to->input, CUDA_R_16BF, call->inputs, call->rows,
         call->inputs);
    CALL(gpu, cublasLtMatrixLayoutInit, &to->sums, CUDA_R_32F, call->outputs, call->rows,
         call->outputs);
}

static const struct choice *find_choice(const struct matmul *matmul, const struct matmul_call *call)
{
    const struct choice *best = NULL;
    for (const struct choice *choice = matmul->newest; choice; choice = choice->older)
        if (choice->outputs == call->outputs && choice->inputs == call->inputs &&
            choice->rows >= call->rows && (!best || choice->rows < best->rows))
            best = choice;
    return best;
}

/* By the library's heuristic and not by timing, so that each start chooses alike. */
static cublasLtMatmulAlgo_t choose_algorithm(struct matmul *matmul, const struct matmul_call *call)
{
    struct gpu *gpu = matmul->gpu;
    struct description shape;
    describe(gpu, call, &shape);

    /* A split over the inputs may only be summed afterwards, in fp32: no atomics. */
    const uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    const uint64_t workspace_bytes = WORKSPACE_BYTES;
    cublasLtMatmulPreferenceOpaque_t preference;
    CALL(gpu, cublasLtMatmulPreferenceInit, &preference);
    CALL(gpu, cublasLtMatmulPreferenceSetAttribute, &preference,
         CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions);
    CALL(gpu, cublasLtMatmulPreferenceSetAttribute, &preference,
         CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof workspace_bytes);

    cublasLtMatmulHeuristicResult_t result = {};
    int found = 0;
    gpu_stream(gpu);
    CALL(gpu, cublasLtMatmulAlgoGetHeuristic, matmul->library, &shape.operation, &shape.weights,
         &shape.input, &shape.sums, &shape.sums, &preference, 1, &result, &found);
    if (!found) gpu_fail(gpu, "cuBLASLt", "it has no algorithm for a matrix of this model");
    return result.algo;
}

bool matmul_prepare(struct matmul *matmul, const struct matmul_call *call, struct error *error)
{
    const struct choice *known = find_choice(matmul, call);
    if (known && known->rows == call->rows) return true;
    struct choice *choice = (struct choice *)malloc(sizeof *choice);
    if (!choice) return FAIL_NO_MEMORY(error);
    *choice = {matmul->newest, call->rows, call->outputs, call->inputs,
               choose_algorithm(matmul, call)};
    matmul->newest = choice;
    matmul_run(matmul, call);
    return gpu_check(matmul->gpu, error);
}

void matmul_run(struct matmul *matmul, const struct matmul_call *call)
{
    const struct choice *choice = find_choice(matmul, call);
    CHECK(choice);
    struct description shape;
    describe(matmul->gpu, call, &shape);
    const float alpha = 1, beta = call->adds;
    CALL(matmul->gpu, cublasLtMatmul, matmul->library, &shape.operation, &alpha, call->weights,
         &shape.weights, call->input, &shape.input, &beta, call->sums, &shape.sums, call->sums,
         &shape.sums, &choice->algorithm, matmul->workspace, WORKSPACE_BYTES,
         (cudaStream_t)gpu_stream(matmul->gpu));
}

struct matmul *matmul_create(struct gpu *gpu, struct error *error)
{
    struct matmul *matmul = (struct matmul *)calloc(1, sizeof *matmul);
    if (!matmul) {
        error_set(error, "out of memory");
        return NULL;
    }
    matmul->gpu = gpu;
    matmul->workspace = gpu_alloc(gpu, WORKSPACE_BYTES, error);
    if (matmul->workspace) CALL(gpu, cublasLtCreate, &matmul->library);
    if (matmul->workspace && gpu_check(gpu, error)) return matmul;
    matmul_destroy(matmul);
    return NULL;
}

void matmul_destroy(struct matmul *matmul)
{
    if (!matmul) return;
    gpu_free(matmul->gpu, matmul->workspace);
    if (matmul->library) CALL(matmul->gpu, cublasLtDestroy, matmul->library);
    while (matmul->newest) {
        struct choice *choice = matmul->newest;
        matmul->newest = choice->older;
        free(choice);
    }
    free(matmul);
}
