/* top_k and top_p with no sort. A histogram of the logits settles most tokens: the bins before the
 * cut are kept and those after it are not. The rest are candidates, among which a search finds the
 * exact rank of the cut. */
#pragma once

#include "kernels/cuda/sampler_row.cuh"

namespace sampler
{

struct histogram_memory {
    block_exchange exchange;
    weight_sum weights[BINS];
    uint32_t counts[BINS];
};

static __global__ void __launch_bounds__(BLOCK_THREADS)
    fill_histogram(const __grid_constant__ arguments args)
{
    begin_short_kernel();
    const row row{args};
    if (row.is_padding() || !row.is_filtered()) return;
    auto &own = *shared_memory<histogram_memory>();
    for (uint32_t bin = threadIdx.x; bin < BINS; bin += BLOCK_THREADS)
        own.weights[bin] = own.counts[bin] = 0;
    extent whole = row.whole_extent();
    if (!can_weigh(whole)) return;

    const scales scales(row, whole);
    for_segment(row, scales.logits, [&](uint32_t, float logit) {
        weight_sum weight = scales.weight(logit);
        if (weight == 0) return;
        uint32_t bin = scales.bin(logit);
        atomic_add(&own.counts[bin], 1u);
        atomic_add(&own.weights[bin], weight);
    });
    block_barrier();
    for (uint32_t bin = threadIdx.x; bin < BINS; bin += BLOCK_THREADS) {
        if (own.counts[bin] == 0) continue;
        atomic_add(&row.cut.bins[bin].count, weight_sum{own.counts[bin]});
        atomic_add(&row.cut.bins[bin].weight, own.weights[bin]);
    }
}

/* The weight that top_p keeps at least. */
DEVICE_INLINE weight_sum top_p_weight(const sampling &rules, weight_sum total)
{
    auto wanted = (weight_sum)ceil((double)rules.top_p * (double)total);
    return max(min(wanted, total), weight_sum{1});
}

struct bin_range {
    uint32_t first, last;
};

/* top_p counts from the weight that top_k keeps, which is not known yet. The weight before top_k's
 * bin is a lower bound, and so gives the first bin in which top_p could cut. */
DEVICE_INLINE bin_range find_candidate_bins(const row &row)
{
    const sampling rules = row.request.sampling;
    auto bin = [&](uint32_t i) { return row.cut.bins[i]; };
    crossing at_k = find_crossing(
        BINS, bin, [&](tally sum) { return rules.top_k > 0 && sum.count >= rules.top_k; });
    crossing first = at_k;
    if (rules.top_p < 1) {
        weight_sum wanted = top_p_weight(rules, at_k.before.weight);
        first = find_crossing(BINS, bin, [=](tally sum) { return sum.weight >= wanted; });
    }
    bool top_k_cuts = at_k.index < BINS;
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        row.cut.sure = first.before;
        row.cut.total = at_k.before.weight;
        row.cut.top_k_cuts = top_k_cuts;
    }
    return {first.index, top_k_cuts ? at_k.index : first.index};
}

/* Sums each segment's sure tokens, and lists the candidates in any order. */
static __global__ void __launch_bounds__(BLOCK_THREADS)
    weigh_segments(const __grid_constant__ arguments args)
{
    begin_short_kernel();
    const row row{args};
    if (row.is_padding() || !row.draws()) return;
    extent whole = row.whole_extent();
    if (!can_weigh(whole)) return;

    const scales scales(row, whole);
    bin_range unsure = row.is_filtered() ? find_candidate_bins(row) : bin_range{BINS, BINS};
    weight_sum sure = 0;
    for_segment(row, scales.logits, [&](uint32_t token, float logit) {
        weight_sum weight = scales.weight(logit);
        uint32_t bin = scales.bin(logit);
        if (bin < unsure.first)
            sure += weight;
        else if (bin <= unsure.last && weight > 0)
            row.candidates[atomic_add(&row.cut.candidate_count, 1u)] = token;
    });
    sure = block_sum(sure);
    if (threadIdx.x == 0) row.segments[blockIdx.x].sure_weight = sure;
}

/* Calls visit(key, weight) for each candidate. */
template <typename Visit>
DEVICE_INLINE void for_candidates(const row &row, const scales &scales, Visit visit)
{
    uint32_t count = row.cut.candidate_count;
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i < count; i += BLOCK_THREADS) {
        uint32_t token = row.candidates[i];
        float logit = scales.logits[token];
        visit(key_of(logit, token), scales.weight(logit));
    }
}

/* The candidates on both sides of some key. */
struct division {
    tally kept;
    rank_key last_kept, first_dropped;
};

DEVICE_INLINE division join(division a, division b)
{
    return {a.kept + b.kept, min(a.last_kept, b.last_kept), max(a.first_dropped, b.first_dropped)};
}

/* Keeps the fewest candidates, best first, that with the sure tokens make `is_enough` true. It
 * bisects the keys, and moves each bound to a candidate, so that its steps are few. */
template <typename IsEnough>
DEVICE_INLINE division keep_fewest(const row &row, const scales &scales, IsEnough is_enough)
{
    division enough = {};
    for (rank_key high = key_of(scales.largest, 0); enough.last_kept < high;) {
        rank_key middle = high - (high - enough.last_kept) / 2;
        division trial = {{}, UINT64_MAX, 0};
        for_candidates(row, scales, [&](rank_key key, weight_sum weight) {
            trial = join(trial, key >= middle ? division{tally_of(weight), key, 0}
                                              : division{{}, UINT64_MAX, key});
        });
        trial = block_reduce(trial, [](division a, division b) { return join(a, b); });
        trial.kept = trial.kept + row.cut.sure;
        if (is_enough(trial.kept))
            enough = trial;
        else
            high = trial.first_dropped;
    }
    return enough;
}

/* The key of the worst token that top_k and top_p keep, or 0 if they keep all. */
DEVICE_INLINE rank_key find_last_kept(const row &row, const scales &scales)
{
    if (!row.is_filtered()) return 0;
    const sampling rules = row.request.sampling;
    division cut = {{0, row.cut.total}, 0, 0};
    if (row.cut.top_k_cuts)
        cut = keep_fewest(row, scales, [&](tally sum) { return sum.count >= rules.top_k; });
    if (rules.top_p < 1) {
        weight_sum wanted = top_p_weight(rules, cut.kept.weight);
        cut = keep_fewest(row, scales, [=](tally sum) { return sum.weight >= wanted; });
    }
    return cut.last_kept;
}

} // namespace sampler
