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

/* `first` and `next`, each times its weight under their common maximum. Leaves the maximum out. */
DEVICE_INLINE softmax_slice weighted_sum(const softmax_slice &first, float first_weight,
                                         const softmax_slice &next, float next_weight)
{
    auto add = [&](float a, float b) { return fmaf(b, next_weight, a * first_weight); };
    const float4 &a = first.accumulator, &b = next.accumulator;
    return {{add(a.x, b.x), add(a.y, b.y), add(a.z, b.z), add(a.w, b.w)},
            {0, add(first.total.sum, next.total.sum)}};
}

/* An empty slice on either side leaves the other's bits as they are. */
DEVICE_INLINE softmax_slice fold(const softmax_slice &first, const softmax_slice &next)
{
    float maximum = fmaxf(first.total.maximum, next.total.maximum);
    softmax_slice folded = weighted_sum(first, softmax_weight(first.total.maximum, maximum), //
                                        next, softmax_weight(next.total.maximum, maximum));
    folded.total.maximum = maximum;
    return folded;
}

constexpr uint32_t FOLD_LANES = 16;

/* The same bits as folding FOLD_LANES slices in turn, for half a warp whose lanes all have columns
 * of one row. Lane i of the half brings the total of slice i, and works out its weights for all. */
DEVICE_INLINE softmax_slice fold_together(softmax_slice folded,
                                          const float4 (&accumulators)[FOLD_LANES],
                                          softmax_total own)
{
    uint32_t place = threadIdx.x % FOLD_LANES, first_lane = threadIdx.x % WARP_LANES - place;
    float after = fmaxf(folded.total.maximum, own.maximum);
#pragma unroll
    for (uint32_t distance = 1; distance < FOLD_LANES; distance *= 2)
        after = fmaxf(after, shuffle(after, first_lane + place - min(distance, place)));
    float before = shuffle_up(after, 1);
    float first_weight = softmax_weight(place ? before : folded.total.maximum, after);
    float next_weight = softmax_weight(own.maximum, after);
#pragma unroll
    for (uint32_t i = 0; i < FOLD_LANES; i++) {
        softmax_slice next = {accumulators[i], {0, shuffle(own.sum, first_lane + i)}};
        folded = weighted_sum(folded, shuffle(first_weight, first_lane + i), next,
                              shuffle(next_weight, first_lane + i));
    }
    folded.total.maximum = shuffle(after, first_lane + FOLD_LANES - 1);
    return folded;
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
