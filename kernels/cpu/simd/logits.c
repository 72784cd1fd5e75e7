/* The passes over a whole row of logits. */
#include <float.h>

#include "kernels/cpu/simd/entries.h"
#include "kernels/host/backend.h"

static uint32_t padded_count(const struct logits *logits)
{
    return ROUND_UP(logits->count, BLOCK_SIZE);
}

bool PER_BUILD(scan_logits)(struct logits *logits)
{
    enum { VECTORS = BLOCK_SIZE / LANES };
    floats largest[VECTORS];
    for (uint32_t i = 0; i < VECTORS; i++)
        largest[i] = floats_splat(-INFINITY);
    mask is_finite = ~(mask){0};
    for (uint32_t first = 0; first < logits->count; first += BLOCK_SIZE) {
#pragma GCC unroll 8
        for (uint32_t i = 0; i < VECTORS; i++) {
            floats value = floats_load(logits->values + first + i * LANES);
            mask is_padding = lane_numbers() >= (int32_t)(logits->count - first - i * LANES);
            is_finite &= (floats_abs(value) <= FLT_MAX) | is_padding;
            largest[i] = floats_max(value, largest[i]);
        }
    }
    for (uint32_t i = 1; i < VECTORS; i++)
        largest[0] = floats_max(largest[0], largest[i]);
    logits->largest = floats_largest(largest[0]);
    return !mask_any(~is_finite);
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
    for (uint32_t first = 0; first < logits->count; first += WEIGHT_GROUP) {
        uint32_t end = MIN(first + WEIGHT_GROUP, padded_count(logits));
        floats sum = {0};
        for (uint32_t i = first; i < end; i += LANES) {
            floats weight = floats_exp((floats_load(values + i) - largest) * coldness);
            weight = floats_select(weight >= least, weight, (floats){0});
            floats_store(weights + i, weight);
            sum += weight;
        }
        total += group_sums[first / WEIGHT_GROUP] = floats_sum(sum);
    }
    return total;
}

uint32_t PER_BUILD(gather)(const struct logits *logits, float least, uint32_t *tokens)
{
    const float *values = logits->values;
    uint32_t count = 0, end = padded_count(logits);
    for (uint32_t first = 0; first < end; first += LANES) {
        if (!mask_any(floats_load(values + first) >= least)) continue;
        for (uint32_t token = first; token < first + LANES; token++) {
            tokens[count] = token;
            count += values[token] >= least;
        }
    }
    return count;
}
