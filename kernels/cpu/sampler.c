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

/* Greater for a greater logit, and among equals for the lower id. No two tokens have the same. */
static uint64_t rank_of(const struct logits *logits, uint32_t token)
{
    uint32_t bits = float_bits(logits->values[token] + 0.0f); /* -0 becomes 0 */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~token;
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

/* Keeps, in their order, the fewest of the best candidates whose sum reaches `wanted`. */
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
        count = sampler->kernels->gather(logits, logits->largest - reach, sampler->candidates);
    if (count < wanted) count = sampler->kernels->gather(logits, -FLT_MAX, sampler->candidates);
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

static uint32_t draw_unfiltered(const struct sampler *sampler, uint32_t count, double mark)
{
    uint32_t group = walk(sampler->group_sums, NULL, DIVIDE_UP(count, WEIGHT_GROUP), &mark);
    uint32_t first = group * WEIGHT_GROUP;
    return first + walk(sampler->weights + first, NULL, MIN(WEIGHT_GROUP, count - first), &mark);
}

static uint32_t draw(const struct sampler *sampler, const struct logits *logits,
                     const struct sampling *sampling, double uniform)
{
    double total = sampler->kernels->weigh(logits, sampling->temperature, sampling->min_p,
                                           sampler->weights, sampler->group_sums);
    uint32_t count;
    if (sampling->top_k > 0 && sampling->top_k < logits->count) {
        count = gather_best(sampler, logits, sampling->top_k);
        total = candidates_weight(sampler, count);
    } else if (sampling->top_p < 1) {
        /* All the tokens that weigh less than this could not make up what top_p leaves out. */
        double least = (1.0 - sampling->top_p) * total / logits->count;
        double floor = logits->largest + sampling->temperature * log(least);
        count = sampler->kernels->gather(logits, (float)fmax(floor, -FLT_MAX), sampler->candidates);
    } else {
        return draw_unfiltered(sampler, logits->count, uniform * total);
    }
    if (sampling->top_p < 1)
        count = keep_best(sampler, logits, count, sampler->weights, sampling->top_p * total);
    double mark = uniform * candidates_weight(sampler, count);
    return sampler->candidates[walk(sampler->weights, sampler->candidates, count, &mark)];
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
    sampler->kernels->gather(&logits, logits.largest, sampler->candidates);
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
