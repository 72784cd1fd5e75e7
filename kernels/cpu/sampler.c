#include "kernels/cpu/sampler.h"

#include <float.h>
#include <stdlib.h>

enum { BUCKET_BITS = 8, BUCKETS = 1 << BUCKET_BITS };

_Static_assert((int)HOST_ROW_UNIT == (int)BLOCK_SIZE, "logits are padded to whole panels");

static uint32_t *allow_every_token(struct host_backend *host)
{
    uint32_t vocab_size = host->shape.vocab_size, word_count = token_mask_words(vocab_size);
    uint32_t *mask = host_backend_alloc(host, word_count, sizeof *mask);
    if (!mask) return NULL;
    memset(mask, UINT8_MAX, word_count * sizeof *mask);
    mask[word_count - 1] >>= word_count * MASK_WORD_BITS - vocab_size;
    return mask;
}

void sampler_init(struct sampler *sampler, struct host_backend *host,
                  const struct cpu_kernels *kernels)
{
    size_t count = host->padded_vocab_size;
    *sampler = (struct sampler){
        .kernels = kernels,
        .every_token = allow_every_token(host),
        .adjusted = host_backend_alloc(host, count, sizeof(float)),
        .weights = host_backend_alloc(host, count, sizeof(float)),
        .group_sums = host_backend_alloc(host, DIVIDE_UP(count, WEIGHT_GROUP), sizeof(float)),
        .candidates = host_backend_alloc(host, count, sizeof(uint32_t)),
        .ranks = host_backend_alloc(host, count, sizeof(uint64_t)),
    };
}

/* At most the rank of any token with this logit, and above that of any with a smaller one. */
static uint64_t rank_of_logit(float logit)
{
    uint32_t bits = float_bits(logit + 0.0f); /* -0 becomes 0 */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32;
}

/* Greater for a greater logit, and among equals for the lower id. No two tokens have the same. */
static uint64_t rank_of(const struct logits *logits, uint32_t token)
{
    return rank_of_logit(logits->values[token]) | ~token;
}

static uint32_t token_of(uint64_t rank)
{
    return ~(uint32_t)rank;
}

/* Narrows `ranks` to the bucket in which their sum, from the top, reaches `*wanted`, and takes the
 * buckets above it off that. With no `weights`, each counts 1. */
static uint32_t narrow(uint64_t *ranks, uint32_t count, const float *weights, double *wanted)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (uint32_t i = 0; i < count; i++) {
        lowest = MIN(lowest, ranks[i]);
        highest = MAX(highest, ranks[i]);
    }
    int shift = MAX(64 - __builtin_clzll(highest - lowest) - BUCKET_BITS, 0);
    double sums[BUCKETS] = {0};
    for (uint32_t i = 0; i < count; i++)
        sums[(ranks[i] - lowest) >> shift] += weights ? weights[token_of(ranks[i])] : 1;

    uint64_t bucket = (highest - lowest) >> shift;
    for (; bucket > 0 && sums[bucket] < *wanted; bucket--)
        *wanted -= sums[bucket];
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        ranks[kept] = ranks[i];
        kept += (ranks[i] - lowest) >> shift == bucket;
    }
    return kept;
}

/* Keeps, in their order, the fewest of the best candidates whose sum reaches `wanted`.
 * Leaves the least of their ranks in `ranks[0]`. */
static uint32_t keep_best(const struct sampler *sampler, const struct logits *logits,
                          uint32_t count, const float *weights, double wanted)
{
    for (uint32_t i = 0; i < count; i++)
        sampler->ranks[i] = rank_of(logits, sampler->candidates[i]);
    for (uint32_t left = count; left > 1;)
        left = narrow(sampler->ranks, left, weights, &wanted);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        sampler->candidates[kept] = sampler->candidates[i];
        kept += rank_of(logits, sampler->candidates[i]) >= sampler->ranks[0];
    }
    return kept;
}

/* Makes the best `wanted` tokens the candidates, or all that are not banned. */
static uint32_t gather_best(const struct sampler *sampler, const struct logits *logits,
                            uint32_t wanted)
{
    const float first_reach = 1, last_reach = 64;
    uint32_t count = 0;
    for (float reach = first_reach; count < wanted && reach <= last_reach; reach *= 2)
        count = sampler->kernels->gather(logits, logits->largest - reach, INFINITY,
                                         sampler->candidates);
    if (count < wanted)
        count = sampler->kernels->gather(logits, -FLT_MAX, INFINITY, sampler->candidates);
    return keep_best(sampler, logits, count, NULL, wanted);
}

static double candidates_weight(const struct sampler *sampler, uint32_t count)
{
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += sampler->weights[sampler->candidates[i]];
    return total;
}

/* The first index at which the running weight exceeds `*mark`, less what came before it. If
 * rounding leaves it short, the last that has any weight. With no `tokens`, index and token agree.
 */
static uint32_t walk(const float *weights, const uint32_t *tokens, uint32_t count, double *mark)
{
    uint32_t last = 0;
    for (uint32_t i = 0; i < count; i++) {
        float weight = weights[tokens ? tokens[i] : i];
        if (weight > *mark) return i;
        if (weight > 0) last = i;
        *mark -= weight;
    }
    *mark = INFINITY;
    return last;
}

/* Among the tokens of at least `least_rank`, whose weights the group sums hold. */
static uint32_t draw_by_group(const struct sampler *sampler, const struct logits *logits,
                              uint64_t least_rank, double mark)
{
    uint32_t groups = DIVIDE_UP(logits->count, WEIGHT_GROUP);
    uint32_t first = walk(sampler->group_sums, NULL, groups, &mark) * WEIGHT_GROUP;
    uint32_t count = MIN(WEIGHT_GROUP, logits->count - first);
    for (uint32_t token = first; token < first + count; token++)
        if (rank_of(logits, token) < least_rank) sampler->weights[token] = 0;
    return first + walk(sampler->weights + first, NULL, count, &mark);
}

/* The logits between which top_p's cut lies: the tokens from `low` up weigh enough, and those from
 * `high` up do not. */
struct bracket {
    float low, high;
};

/* Ranking a token costs as much as a pass over dozens. So passes halve the bracket until it holds
 * few tokens, which for flat logits would otherwise be most of the vocabulary. */
static struct bracket bracket_cut(const struct sampler *sampler, const struct logits *logits,
                                  float low, double wanted)
{
    enum { MOST_PASSES = 24, TOKENS_PER_RANK = 64 };
    struct bracket bracket = {low, nextafterf(logits->largest, INFINITY)};
    uint32_t from_low = logits->count, from_high = 0, few = logits->count / TOKENS_PER_RANK;
    for (int pass = 0; pass < MOST_PASSES && from_low - from_high > few; pass++) {
        float middle = bracket.low / 2 + MIN(bracket.high, FLT_MAX) / 2;
        struct tally tally =
            sampler->kernels->tally(logits, middle, sampler->weights, sampler->group_sums);
        bool is_enough = tally.weight >= wanted && tally.count > 0;
        *(is_enough ? &bracket.low : &bracket.high) = middle;
        *(is_enough ? &from_low : &from_high) = tally.count;
    }
    return bracket;
}

static uint32_t draw_top_p(const struct sampler *sampler, const struct logits *logits,
                           const struct sampling *sampling, double total, double uniform)
{
    /* All the tokens that weigh less than this could not make up what top_p leaves out. */
    double least = (1.0 - sampling->top_p) * total / logits->count;
    double floor = fmax(logits->largest + sampling->temperature * log(least), -FLT_MAX);
    double wanted = sampling->top_p * total;
    struct bracket cut = bracket_cut(sampler, logits, (float)floor, wanted);

    double kept =
        sampler->kernels->tally(logits, cut.high, sampler->weights, sampler->group_sums).weight;
    uint32_t count = sampler->kernels->gather(logits, cut.low, nextafterf(cut.high, -INFINITY),
                                              sampler->candidates);
    count = keep_best(sampler, logits, count, sampler->weights, wanted - kept);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t token = sampler->candidates[i];
        sampler->group_sums[token / WEIGHT_GROUP] += sampler->weights[token];
        kept += sampler->weights[token];
    }
    uint64_t least_rank = count > 0 ? sampler->ranks[0] : rank_of_logit(cut.high);
    return draw_by_group(sampler, logits, least_rank, uniform * kept);
}

static uint32_t draw_top_k(const struct sampler *sampler, const struct logits *logits,
                           const struct sampling *sampling, double uniform)
{
    uint32_t count = gather_best(sampler, logits, sampling->top_k);
    if (sampling->top_p < 1)
        count = keep_best(sampler, logits, count, sampler->weights,
                          sampling->top_p * candidates_weight(sampler, count));
    double mark = uniform * candidates_weight(sampler, count);
    return sampler->candidates[walk(sampler->weights, sampler->candidates, count, &mark)];
}

static uint32_t draw(const struct sampler *sampler, const struct logits *logits,
                     const struct sampling *sampling, double uniform)
{
    double total = sampler->kernels->weigh(logits, sampling->temperature, sampling->min_p,
                                           sampler->weights, sampler->group_sums);
    if (sampling->top_k > 0 && sampling->top_k < logits->count)
        return draw_top_k(sampler, logits, sampling, uniform);
    if (sampling->top_p < 1) return draw_top_p(sampler, logits, sampling, total, uniform);
    return draw_by_group(sampler, logits, 0, uniform * total);
}

static struct logits adjust(const struct sampler *sampler, const struct host_backend *host,
                            const struct step_output *output, const struct logits *raw)
{
    bool has_penalties = sampling_has_penalties(&output->sampling);
    if (!has_penalties && output->bias_count == 0) return *raw;
    struct logits logits = {
        .values = sampler->adjusted, .allowed = raw->allowed, .count = raw->count};
    memcpy(logits.values, raw->values, host->padded_vocab_size * sizeof(float));
    for (uint32_t i = 0; i < output->bias_count; i++) {
        const struct logit_bias *bias = &host->step->biases[output->first_bias + i];
        logits.values[bias->token] += bias->bias;
    }
    if (has_penalties)
        sampler->kernels->penalise(&logits, host_backend_counts(host, output), &output->sampling);
    sampler->kernels->scan_logits(&logits);
    return logits;
}

static uint32_t choose(const struct sampler *sampler, const struct host_backend *host,
                       const struct step_output *output, const struct logits *raw)
{
    const struct sampling *sampling = &output->sampling;
    struct logits logits = adjust(sampler, host, output, raw);
    if (sampling->temperature > 0 && logits.largest > -INFINITY)
        return draw(sampler, &logits, sampling,
                    sampling_uniform(sampling, host->positions[output->row]));
    sampler->kernels->gather(&logits, logits.largest, INFINITY, sampler->candidates);
    return sampler->candidates[0];
}

static int by_falling_rank(const void *a, const void *b)
{
    return *(const uint64_t *)a < *(const uint64_t *)b ? 1 : -1;
}

static void add_logprobs(const struct sampler *sampler, const struct logits *logits,
                         uint32_t top_count, struct token_result *result)
{
    double total = sampler->kernels->weigh(logits, 1, 0, sampler->weights, sampler->group_sums);
    double log_total = logits->largest + log(total);
    result->chosen.logprob = (float)(logits->values[result->chosen.token] - log_total);
    if (top_count == 0) return;
    gather_best(sampler, logits, top_count);
    for (uint32_t i = 0; i < top_count; i++)
        sampler->ranks[i] = rank_of(logits, sampler->candidates[i]);
    qsort(sampler->ranks, top_count, sizeof *sampler->ranks, by_falling_rank);
    for (uint32_t i = 0; i < top_count; i++) {
        uint32_t token = token_of(sampler->ranks[i]);
        result->top[i] = (struct token_logprob){token, (float)(logits->values[token] - log_total)};
    }
}

void sampler_answer(const struct sampler *sampler, const struct host_backend *host, uint32_t index,
                    float *logits)
{
    const struct step_output *output = &host->step->outputs[index];
    struct token_result *result = &host->results[index];
    const uint32_t *mask = step_mask(host->step, output);
    struct logits row = {.values = logits,
                         .allowed = mask ? mask : sampler->every_token,
                         .count = host->shape.vocab_size};
    for (uint32_t i = row.count; i < host->padded_vocab_size; i++)
        logits[i] = -FLT_MAX;
    *result = (struct token_result){.chosen.token = TOKEN_INVALID};
    if (!sampler->kernels->scan_logits(&row)) return;
    result->chosen.token =
        output->target == TOKEN_TO_SAMPLE ? choose(sampler, host, output, &row) : output->target;
    if (!output->wants_logprobs) return;
    row.allowed = sampler->every_token;
    row.largest = row.largest_of_all;
    add_logprobs(sampler, &row, output->top_count, result);
}
