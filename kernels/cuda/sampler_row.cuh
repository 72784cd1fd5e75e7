/* One row of logits, as the sampler's kernels see it. sampler.cu has the overview. */
#pragma once

#include "kernels/cuda/rank_key.cuh"
#include "kernels/cuda/sampler.h"

namespace sampler
{

constexpr uint32_t SEGMENT_TOKENS = 2048;
constexpr uint32_t BINS = 1024;

/* Weights are integers, so that sums of them are the same in any order. */
using weight_sum = unsigned long long;
constexpr float BEST_WEIGHT = 0x1p39f;
/* A token this many temperatures below the best one weighs 0. */
constexpr float WEIGHT_RANGE = 28;

/* Of the tokens that weigh more than 0. */
struct tally {
    weight_sum count, weight;

    __device__ tally operator+(tally other) const
    {
        return {count + other.count, weight + other.weight};
    }
};

DEVICE_INLINE tally tally_of(weight_sum weight)
{
    return {weight > 0, weight};
}

/* Of the allowed tokens, with their biases and penalties. */
struct extent {
    rank_key best;
    float least;         /* of those not banned */
    uint32_t is_invalid; /* some logit of the model's own is not finite */
};

DEVICE_INLINE extent empty_extent()
{
    return {0, INFINITY, false};
}

DEVICE_INLINE extent join(extent a, extent b)
{
    return {max(a.best, b.best), fminf(a.least, b.least), a.is_invalid | b.is_invalid};
}

DEVICE_INLINE extent block_extent(extent own)
{
    return block_reduce(own, [](extent a, extent b) { return join(a, b); });
}

struct segment {
    extent adjusted;
    weight_sum sure_weight; /* of the tokens that are kept for sure */

    /* Of the model's own logits, if logprobs are wanted. */
    float largest, exp_sum; /* the sum of exp(logit - largest) */
    rank_key top[MAX_TOP_LOGPROBS];
};

/* What the histogram tells of top_k and top_p. */
struct filter {
    tally bins[BINS];
    tally sure;       /* the tokens that are kept, however the candidates rank */
    weight_sum total; /* the weight before top_k and top_p */
    uint32_t candidate_count;
    bool top_k_cuts;
};

struct arguments {
    sampler_group group;
    uint32_t segment_count;
    /* The scratch, with an entry or a run of entries for each output. */
    filter *filters;
    segment *segments;
    float *adjusted;
    uint32_t *candidates;
};

/* Each kernel's grid is segments, or 1, by outputs. */
struct row {
    const arguments &args;
    const uint32_t index = args.group.first_output + blockIdx.y;
    const uint32_t size = args.group.slots.vocab_size;
    const output_input &output = args.group.step.outputs[index];
    const step_output &request = output.request;
    const float *const own_logits =
        args.group.logits + (size_t)blockIdx.y * args.group.logit_stride;
    float *const adjusted = args.adjusted + (size_t)blockIdx.y * size;
    uint32_t *const candidates = args.candidates + (size_t)blockIdx.y * size;
    segment *const segments = args.segments + (size_t)blockIdx.y * args.segment_count;
    filter &cut = args.filters[blockIdx.y];

    __device__ bool is_padding() const
    {
        return index >= args.group.step.header->counts.outputs;
    }

    __device__ bool samples() const
    {
        return request.target == TOKEN_TO_SAMPLE;
    }

    __device__ bool is_adjusted() const
    {
        return samples() && (request.has_mask || request.bias_count ||
                             sampling_has_penalties(&request.sampling));
    }

    /* NULL if the output has none. */
    __device__ const uint32_t *mask() const
    {
        return request.has_mask ? step_mask_words(&args.group.step) + request.first_mask_word
                                : nullptr;
    }

    __device__ bool draws() const
    {
        return samples() && request.sampling.temperature > 0;
    }

    __device__ bool is_filtered() const
    {
        const sampling &rules = request.sampling;
        return draws() && (rules.top_p < 1 || (rules.top_k > 0 && rules.top_k < size));
    }

    __device__ uint32_t tokens_in(uint32_t segment) const
    {
        return min(SEGMENT_TOKENS, size - segment * SEGMENT_TOKENS);
    }

    __device__ extent whole_extent() const
    {
        extent own = empty_extent();
        for (uint32_t i = threadIdx.x; i < args.segment_count; i += BLOCK_THREADS)
            own = join(own, segments[i].adjusted);
        return block_extent(own);
    }
};

/* Whether the row's tokens have weights to draw by. */
DEVICE_INLINE bool can_weigh(extent whole)
{
    return !whole.is_invalid && logit_of(whole.best) > -INFINITY;
}

struct scales {
    const float *logits;
    float largest, temperature, min_p;
    float binned_range;

    __device__ scales(const row &row, extent whole)
        : logits(row.is_adjusted() ? row.adjusted : row.own_logits), largest(logit_of(whole.best)),
          temperature(row.request.sampling.temperature), min_p(row.request.sampling.min_p),
          binned_range(fminf(largest - whole.least, WEIGHT_RANGE * temperature))
    {
    }

    __device__ weight_sum weight(float logit) const
    {
        float share = expf((logit - largest) / temperature);
        return share >= min_p ? (weight_sum)(share * BEST_WEIGHT) : 0;
    }

    /* Never lower for a lower logit. If all are equal, fminf() turns the NaN into the last bin. */
    __device__ uint32_t bin(float logit) const
    {
        return (uint32_t)fminf((largest - logit) / binned_range * BINS, BINS - 1);
    }
};

/* Calls visit(token, logit) for the block's segment, with all loads in flight together. */
template <typename Visit>
DEVICE_INLINE void for_segment(const row &row, const float *logits, Visit visit)
{
    constexpr uint32_t THREAD_TOKENS = SEGMENT_TOKENS / BLOCK_THREADS;
    uint32_t first = blockIdx.x * SEGMENT_TOKENS + threadIdx.x;
    float loaded[THREAD_TOKENS];
#pragma unroll
    for (uint32_t i = 0; i < THREAD_TOKENS; i++)
        loaded[i] = logits[min(first + i * BLOCK_THREADS, row.size - 1)];
#pragma unroll
    for (uint32_t i = 0; i < THREAD_TOKENS; i++)
        if (first + i * BLOCK_THREADS < row.size) visit(first + i * BLOCK_THREADS, loaded[i]);
}

struct crossing {
    uint32_t index;
    tally before;
};

/* The first of `count` items at which the running sum of item(i) `is_enough`, which an empty sum
 * must not be. If there is none: `count`, and the whole sum. */
template <typename Item, typename IsEnough>
DEVICE_INLINE crossing find_crossing(uint32_t count, Item item, IsEnough is_enough)
{
    uint32_t run = DIVIDE_UP(count, BLOCK_THREADS);
    uint32_t begin = min(threadIdx.x * run, count), end = min(begin + run, count);
    tally own = {};
#pragma unroll 4
    for (uint32_t i = begin; i < end; i++)
        own = own + item(i);
    tally through = block_running_sum(own);
    crossing found = {begin, {through.count - own.count, through.weight - own.weight}};
    bool is_mine =
        !is_enough(found.before) && (is_enough(through) || threadIdx.x == BLOCK_THREADS - 1);
    for (; is_mine && found.index < end; found.index++) {
        tally next = found.before + item(found.index);
        if (is_enough(next)) break;
        found.before = next;
    }
    return block_broadcast(found, is_mine);
}

/* Calls found(place, key) in one thread for the `wanted` best of `count` keys, best first. */
template <typename KeyAt, typename Found>
DEVICE_INLINE void find_top(uint32_t wanted, uint32_t count, KeyAt key_at, Found found)
{
    rank_key last = UINT64_MAX;
    for (uint32_t place = 0; place < wanted; place++) {
        rank_key best = 0;
#pragma unroll 4
        for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS) {
            rank_key key = key_at(i);
            if (key < last) best = max(best, key);
        }
        last = block_max(best);
        if (threadIdx.x == 0) found(place, last);
    }
}

} // namespace sampler
