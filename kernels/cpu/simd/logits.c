/* The passes over a whole row of logits. */
#include <float.h>

#include "kernels/cpu/simd/entries.h"
#include "kernels/host/backend.h"

_Static_assert((int)MASK_WORD_BITS == (int)BLOCK_SIZE, "a word of a mask covers a block");

enum { BLOCK_VECTORS = BLOCK_SIZE / LANES };

static uint32_t padded_count(const struct logits *logits)
{
    return ROUND_UP(logits->count, BLOCK_SIZE);
}

/* Turns into NaN the lanes of a block's `vector` that its `word` of a mask forbids. They then fail
 * every comparison, and floats_max() passes over them. */
ALWAYS_INLINE floats hide(floats values, uint32_t word, uint32_t vector)
{
    words bits = 1u << ((words)lane_numbers() + vector * LANES);
    return (floats)((mask)values | ((word & bits) == 0));
}

bool PER_BUILD(scan_logits)(struct logits *logits)
{
    const floats lowest = floats_splat(-INFINITY);
    floats largest = lowest, largest_of_all = lowest, zeros = {0};
    for (size_t first = 0; first < logits->count; first += BLOCK_SIZE) {
        floats block_largest = lowest, block_largest_of_all = lowest, block_zeros = {0};
#pragma GCC unroll 8
        for (uint32_t i = 0; i < BLOCK_VECTORS; i++) {
            floats value = floats_load(logits->values + first + i * LANES);
            block_zeros = floats_fma(value, (floats){0}, block_zeros); /* NaN unless finite */
            block_largest_of_all = floats_max(value, block_largest_of_all);
            block_largest =
                floats_max(hide(value, logits->allowed[first / BLOCK_SIZE], i), block_largest);
        }
        largest = floats_max(block_largest, largest);
        largest_of_all = floats_max(block_largest_of_all, largest_of_all);
        zeros += block_zeros;
    }
    logits->largest = floats_largest(largest);
    logits->largest_of_all = floats_largest(largest_of_all);
    return !mask_any(zeros != 0);
}

void PER_BUILD(penalise)(const struct logits *logits, const uint32_t *counts,
                         const struct sampling *sampling)
{
    float repetition = sampling->repetition_penalty;
    for (uint32_t i = 0; i < padded_count(logits); i += LANES) {
        words count = words_load(counts + i);
        if (!mask_any(count != 0)) continue;
        floats logit = floats_load(logits->values + i);
        floats in_reply = __builtin_convertvector((mask)(count & ~COUNT_IN_PROMPT), floats);
        floats value = floats_select(logit > 0, logit / repetition, logit * repetition);
        floats charge = in_reply * sampling->frequency_penalty + sampling->presence_penalty;
        value -= floats_select(in_reply > 0, charge, (floats){0});
        value = floats_select(value < FLT_MAX, value, floats_splat(FLT_MAX));
        value = floats_max(value, floats_splat(-FLT_MAX));
        floats_store(logits->values + i,
                     floats_select((count != 0) & (logit != -INFINITY), value, logit));
    }
}

double PER_BUILD(weigh)(const struct logits *logits, float temperature, float least, float *weights,
                        float *group_sums)
{
    const float *values = logits->values;
    float coldness = 1 / temperature, largest = logits->largest;
    double total = 0;
    for (uint32_t group = 0; group < logits->count; group += WEIGHT_GROUP) {
        uint32_t end = MIN(group + WEIGHT_GROUP, padded_count(logits));
        floats sum = {0};
        for (size_t first = group; first < end; first += BLOCK_SIZE) {
            uint32_t word = logits->allowed[first / BLOCK_SIZE];
#pragma GCC unroll 8
            for (uint32_t i = 0; i < BLOCK_VECTORS; i++) {
                floats logit = floats_load(values + first + i * LANES);
                floats weight = floats_exp((hide(logit, word, i) - largest) * coldness);
                weight = floats_select(weight >= least, weight, (floats){0});
                floats_store(weights + first + i * LANES, weight);
                sum += weight;
            }
        }
        total += group_sums[group / WEIGHT_GROUP] = floats_sum(sum);
    }
    return total;
}

struct tally PER_BUILD(tally)(const struct logits *logits, float least, const float *weights,
                              float *group_sums)
{
    const float *values = logits->values;
    struct tally tally = {0};
    mask counts = {0};
    for (uint32_t group = 0; group < logits->count; group += WEIGHT_GROUP) {
        uint32_t end = MIN(group + WEIGHT_GROUP, padded_count(logits));
        floats sum = {0};
        for (size_t first = group; first < end; first += BLOCK_SIZE) {
            floats block_sum = {0};
#pragma GCC unroll 8
            for (size_t i = 0; i < BLOCK_SIZE; i += LANES) {
                floats weight = floats_select(floats_load(values + first + i) >= least,
                                              floats_load(weights + first + i), (floats){0});
                block_sum += weight;
                counts -= weight > 0;
            }
            sum += block_sum;
        }
        tally.weight += group_sums[group / WEIGHT_GROUP] = floats_sum(sum);
    }
    for (uint32_t lane = 0; lane < LANES; lane++)
        tally.count += (uint32_t)counts[lane];
    return tally;
}

uint32_t PER_BUILD(gather)(const struct logits *logits, float least, float most, uint32_t *tokens)
{
    const float *values = logits->values;
    const uint32_t *allowed = logits->allowed;
    uint32_t count = 0, end = padded_count(logits);
    for (size_t first = 0; first < end; first += BLOCK_SIZE) {
        uint32_t word = allowed[first / BLOCK_SIZE];
        if (word == 0) continue;
#pragma GCC unroll 8
        for (uint32_t i = 0; i < BLOCK_VECTORS; i++) {
            floats value = hide(floats_load(values + first + i * LANES), word, i);
            mask is_hit = (value >= least) & (value <= most);
            if (!mask_any(is_hit)) continue;
            for (uint32_t lane = 0; lane < LANES; lane++) {
                tokens[count] = first + i * LANES + lane;
                count += is_hit[lane] != 0;
            }
        }
    }
    return count;
}
