/* One block would take long to walk a row of logits, so the row is cut into segments:
 *
 *   survey_segments  applies masks, biases, penalties; finds each segment's extremes and top tokens
 *   fill_histogram   for top_k and top_p
 *   weigh_segments   sums the weight of each segment
 *   answer           one block: picks a segment by its weight, then a token in it
 *
 * A block that an output does not need ends at once, so the launches are the same for any step. */
#include "kernels/cuda/sampler.h"

#include <float.h>

#include "kernels/cuda/sampler_filter.cuh"

namespace sampler
{
namespace
{

struct survey_memory {
    block_exchange exchange;
    float logits[SEGMENT_TOKENS];
};

/* The block's segment in shared memory. */
struct survey {
    float *logits;
    uint32_t first_token, count;
};

DEVICE_INLINE void summarize_own_logits(const row &row, const survey &tokens, float largest)
{
    segment &summary = row.segments[blockIdx.x];
    float exp_sum = 0;
    for (uint32_t i = threadIdx.x; i < tokens.count; i += BLOCK_THREADS)
        exp_sum += expf(tokens.logits[i] - largest);
    exp_sum = block_sum(exp_sum);
    if (threadIdx.x == 0) {
        summary.largest = largest;
        summary.exp_sum = exp_sum;
    }
    find_top(
        row.request.top_count, tokens.count,
        [&](uint32_t i) { return key_of(tokens.logits[i], tokens.first_token + i); },
        [&](uint32_t place, rank_key key) { summary.top[place] = key; });
}

DEVICE_INLINE float clamp_finite(float logit)
{
    return fmaxf(fminf(logit, FLT_MAX), -FLT_MAX);
}

DEVICE_INLINE void add_biases(const row &row, const survey &tokens)
{
    const logit_bias *biases = row.args.group.step.biases + row.request.first_bias;
    for (uint32_t i = threadIdx.x; i < row.request.bias_count; i += BLOCK_THREADS) {
        const logit_bias each = biases[i];
        if (each.token - tokens.first_token >= tokens.count) continue;
        float &logit = tokens.logits[each.token - tokens.first_token];
        logit = each.bias == -INFINITY ? -INFINITY : clamp_finite(logit + each.bias);
    }
    block_barrier();
}

DEVICE_INLINE float penalize(float logit, uint32_t count, const sampling &rules)
{
    if (count == 0 || logit == -INFINITY) return logit;
    logit = logit > 0 ? logit / rules.repetition_penalty : logit * rules.repetition_penalty;
    uint32_t in_reply = count / COUNT_IN_REPLY;
    if (in_reply > 0) logit -= (float)in_reply * rules.frequency_penalty + rules.presence_penalty;
    return clamp_finite(logit);
}

DEVICE_INLINE extent extent_of(float logit, uint32_t token)
{
    return {key_of(logit, token), logit == -INFINITY ? INFINITY : logit, false};
}

DEVICE_INLINE extent adjust_logits(const row &row, const survey &tokens)
{
    add_biases(row, tokens);
    const sampling rules = row.request.sampling;
    const uint32_t *counts = slot_token_counts(&row.args.group.slots, row.output.slot);
    const uint32_t *mask = row.mask();
    extent own = empty_extent();
    for (uint32_t i = threadIdx.x; i < tokens.count; i += BLOCK_THREADS) {
        uint32_t token = tokens.first_token + i;
        /* It stays out of the extent, and so loses even to a token that is banned. */
        if (mask && !mask_has(mask, token)) {
            row.adjusted[token] = -INFINITY;
            continue;
        }
        float logit = tokens.logits[i];
        if (sampling_has_penalties(&rules)) logit = penalize(logit, counts[token], rules);
        row.adjusted[token] = logit;
        own = join(own, extent_of(logit, token));
    }
    return block_extent(own);
}

DEVICE_INLINE void clear_filter(filter &cut)
{
    for (uint32_t bin = threadIdx.x; bin < BINS; bin += BLOCK_THREADS)
        cut.bins[bin] = {};
    if (threadIdx.x == 0) cut.candidate_count = 0;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    survey_segments(const __grid_constant__ arguments args)
{
    begin_short_kernel();
    const row row{args};
    if (row.is_padding()) return;
    const survey tokens = {shared_memory<survey_memory>()->logits, blockIdx.x * SEGMENT_TOKENS,
                           row.tokens_in(blockIdx.x)};
    extent found = empty_extent();
    for_segment(row, row.own_logits, [&](uint32_t token, float logit) {
        tokens.logits[token - tokens.first_token] = logit;
        found = join(found, extent_of(logit, token));
        found.is_invalid |= !(fabsf(logit) <= FLT_MAX);
    });
    found = block_extent(found);
    if (!found.is_invalid) {
        if (row.request.wants_logprobs) summarize_own_logits(row, tokens, logit_of(found.best));
        if (row.is_adjusted()) found = adjust_logits(row, tokens);
    }
    if (threadIdx.x == 0) row.segments[blockIdx.x].adjusted = found;
    if (blockIdx.x == 0 && row.is_filtered()) clear_filter(row.cut);
}

/* Each segment's kept weight, in shared memory. */
DEVICE_INLINE const weight_sum *weigh_kept(const row &row, const scales &scales, rank_key last_kept)
{
    auto *weights = reinterpret_cast<weight_sum *>(shared_memory<block_exchange>() + 1);
    for (uint32_t i = threadIdx.x; i < row.args.segment_count; i += BLOCK_THREADS)
        weights[i] = row.segments[i].sure_weight;
    block_barrier();
    if (row.is_filtered())
        for_candidates(row, scales, [&](rank_key key, weight_sum weight) {
            if (key >= last_kept) atomic_add(&weights[id_of(key) / SEGMENT_TOKENS], weight);
        });
    block_barrier();
    return weights;
}

DEVICE_INLINE uint32_t draw_token(const row &row, const scales &scales)
{
    rank_key last_kept = find_last_kept(row, scales);
    const weight_sum *weights = weigh_kept(row, scales, last_kept);
    weight_sum total = 0;
    for (uint32_t i = threadIdx.x; i < row.args.segment_count; i += BLOCK_THREADS)
        total += weights[i];
    total = block_sum(total);
    double draw = sampling_uniform(&row.request.sampling, row.output.position);
    weight_sum mark = min((weight_sum)(draw * (double)total), total - 1);

    auto passes_mark = [&](tally sum) { return sum.weight > mark; };
    crossing segment = find_crossing(
        row.args.segment_count, [&](uint32_t i) { return tally_of(weights[i]); }, passes_mark);
    mark -= segment.before.weight;
    uint32_t first = segment.index * SEGMENT_TOKENS;
    auto kept_token = [&](uint32_t i) {
        float logit = scales.logits[first + i];
        return tally_of(key_of(logit, first + i) >= last_kept ? scales.weight(logit) : 0);
    };
    return first + find_crossing(row.tokens_in(segment.index), kept_token, passes_mark).index;
}

DEVICE_INLINE void write_logprobs(const row &row, uint32_t chosen, token_result &result)
{
    uint32_t segment_count = row.args.segment_count, top_count = row.request.top_count;
    float largest = -INFINITY, exp_sum = 0;
    for (uint32_t i = threadIdx.x; i < segment_count; i += BLOCK_THREADS)
        largest = fmaxf(largest, row.segments[i].largest);
    largest = block_max(largest);
    for (uint32_t i = threadIdx.x; i < segment_count; i += BLOCK_THREADS)
        exp_sum += row.segments[i].exp_sum * expf(row.segments[i].largest - largest);
    float log_sum = logf(block_sum(exp_sum));

    if (threadIdx.x == 0) result.chosen.logprob = row.own_logits[chosen] - largest - log_sum;
    find_top(
        top_count, segment_count * top_count,
        [&](uint32_t i) { return row.segments[i / top_count].top[i % top_count]; },
        [&](uint32_t place, rank_key key) {
            result.top[place] = {id_of(key), logit_of(key) - largest - log_sum};
        });
}

DEVICE_INLINE uint32_t choose_token(const row &row, extent whole)
{
    if (whole.is_invalid) return TOKEN_INVALID;
    if (!row.samples()) return row.request.target;
    if (!row.draws() || !can_weigh(whole)) return id_of(whole.best);
    return draw_token(row, scales(row, whole));
}

__global__ void __launch_bounds__(BLOCK_THREADS) answer(const __grid_constant__ arguments args)
{
    begin_short_kernel();
    const row row{args};
    if (row.is_padding()) return;
    token_result &result = args.group.step.header->results[row.index];
    uint32_t token = choose_token(row, row.whole_extent());
    bool is_valid = token != TOKEN_INVALID;
    if (threadIdx.x == 0) {
        result.chosen = {token, 0};
        if (row.samples()) args.group.slots.last_sampled[row.output.slot] = is_valid ? token : 0;
    }
    if (is_valid && row.request.wants_logprobs) write_logprobs(row, token, result);
}

} // namespace
} // namespace sampler

size_t sampler_scratch_bytes(uint32_t vocab_size, uint32_t output_count)
{
    using namespace sampler;
    size_t segment_bytes = DIVIDE_UP(vocab_size, SEGMENT_TOKENS) * sizeof(segment);
    size_t token_bytes = vocab_size * (sizeof(float) + sizeof(uint32_t));
    return output_count * (sizeof(filter) + segment_bytes + token_bytes);
}

void sampler_launch(struct cuda_device *device, const struct sampler_group *group)
{
    using namespace sampler;
    size_t outputs = group->output_count;
    arguments args = {};
    args.group = *group;
    args.segment_count = DIVIDE_UP(group->slots.vocab_size, SEGMENT_TOKENS);
    args.filters = static_cast<filter *>(group->scratch);
    args.segments = reinterpret_cast<segment *>(args.filters + outputs);
    args.adjusted = reinterpret_cast<float *>(args.segments + outputs * args.segment_count);
    args.candidates =
        reinterpret_cast<uint32_t *>(args.adjusted + outputs * group->slots.vocab_size);

    dim3 segments = {args.segment_count, group->output_count};
    queue_kernel<survey_segments>(device, segments, sizeof(survey_memory), args);
    queue_kernel<fill_histogram>(device, segments, sizeof(histogram_memory), args);
    queue_kernel<weigh_segments>(device, segments, sizeof(block_exchange), args);
    queue_kernel<answer>(device, {1, group->output_count},
                         sizeof(block_exchange) + args.segment_count * sizeof(weight_sum), args);
}
