/* The state of an online softmax: how two of them fold, and how one ends. Products and sums are
 * spelled as fmaf(), so that every kernel rounds them alike. */
#pragma once

#include "kernels/cuda/ptx.cuh"

constexpr float LOG2_E = 1.44269504088896340736f;

/* Of one row and head. */
struct alignas(8) softmax_total {
    float maximum, sum;
};

/* A total with four columns of its accumulator. */
struct softmax_slice {
    float4 accumulator;
    softmax_total total;
};

DEVICE_INLINE softmax_slice empty_slice()
{
    return {{0, 0, 0, 0}, {-INFINITY, 0}};
}

/* What scores are measured from: their maximum, but never -inf, as -inf - -inf is NaN. */
DEVICE_INLINE float softmax_origin(float maximum)
{
    return maximum == -INFINITY ? 0 : maximum;
}

/* exp(score - maximum): exactly 1 at the maximum, and 0 at -inf. */
DEVICE_INLINE float softmax_weight(float score, float maximum)
{
    return fast_exp2((score - softmax_origin(maximum)) * LOG2_E);
}

/* An empty slice on either side leaves the other's bits as they are. */
DEVICE_INLINE softmax_slice fold(const softmax_slice &first, const softmax_slice &next)
{
    float maximum = fmaxf(first.total.maximum, next.total.maximum);
    float first_weight = softmax_weight(first.total.maximum, maximum);
    float next_weight = softmax_weight(next.total.maximum, maximum);
    auto add = [&](float a, float b) { return fmaf(b, next_weight, a * first_weight); };
    const float4 &a = first.accumulator, &b = next.accumulator;
    return {{add(a.x, b.x), add(a.y, b.y), add(a.z, b.z), add(a.w, b.w)},
            {maximum, add(first.total.sum, next.total.sum)}};
}

struct softmax_end {
    float factor; /* turns the accumulator into the output */
    float lse;
};

/* The one place where a sink is counted. A sink of -inf is none. */
DEVICE_INLINE softmax_end finish_softmax(softmax_total total, float sink)
{
    float maximum = fmaxf(total.maximum, sink);
    if (maximum == -INFINITY) return {0, -INFINITY};
    float weight = softmax_weight(total.maximum, maximum);
    float sum = fmaf(total.sum, weight, softmax_weight(sink, maximum));
    return {fast_divide(weight, sum), maximum + logf(sum)};
}

DEVICE_INLINE float sink_of(const sluice_output &output, uint32_t head)
{
    return output.sinks ? output.sinks[head] : -INFINITY;
}
