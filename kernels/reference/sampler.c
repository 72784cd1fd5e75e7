#include "kernels/reference/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static int by_token(const void *a, const void *b)
{
    const struct ranked_token *left = a, *right = b;
    return (left->token > right->token) - (left->token < right->token);
}

static int by_rank(const void *a, const void *b)
{
    const struct ranked_token *left = a, *right = b;
    if (left->logit == right->logit) return by_token(a, b);
    return left->logit > right->logit ? -1 : 1;
}

static double total_weight(const struct ranked_token *ranking, uint32_t count)
{
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += ranking[i].weight;
    return total;
}

static void rank(struct ranked_token *ranking, uint32_t count, double temperature)
{
    qsort(ranking, count, sizeof *ranking, by_rank);
    for (uint32_t i = 0; i < count; i++)
        ranking[i].weight = exp((ranking[i].logit - ranking[0].logit) / temperature);
}

static void list_tokens(struct ranked_token *ranking, const double *logits, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        ranking[i] = (struct ranked_token){.token = i, .logit = logits[i]};
}

bool reference_rank(struct ranked_token *ranking, const double *logits, uint32_t count)
{
    list_tokens(ranking, logits, count);
    for (uint32_t i = 0; i < count; i++)
        if (!isfinite((float)logits[i])) return false;
    rank(ranking, count, 1);
    return true;
}

static double penalise(double logit, uint32_t count, const struct sampling *sampling)
{
    if (logit == -INFINITY) return logit;
    uint32_t in_reply = count & ~COUNT_IN_PROMPT;
    if (count)
        logit =
            logit > 0 ? logit / sampling->repetition_penalty : logit * sampling->repetition_penalty;
    if (in_reply)
        logit -= in_reply * (double)sampling->frequency_penalty + sampling->presence_penalty;
    return fmax(fmin(logit, FLT_MAX), -FLT_MAX);
}

static uint32_t count_kept(const struct ranked_token *ranking, uint32_t count,
                           const struct sampling *sampling)
{
    while (count > 1 && ranking[count - 1].weight < sampling->min_p)
        count--;
    if (sampling->top_k) count = MIN(count, sampling->top_k);
    if (sampling->top_p >= 1) return count;
    double wanted = sampling->top_p * total_weight(ranking, count), held = ranking[0].weight;
    uint32_t kept = 1;
    while (kept < count && held < wanted)
        held += ranking[kept++].weight;
    return kept;
}

static uint32_t keep_allowed(struct ranked_token *ranking, uint32_t count, const uint32_t *mask)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!mask || mask_has(mask, ranking[i].token)) ranking[kept++] = ranking[i];
    return kept;
}

static uint32_t choose(const struct host_backend *host, const struct step_output *output,
                       struct ranked_token *ranking)
{
    const struct sampling *sampling = &output->sampling;
    uint32_t count = host->shape.vocab_size;
    for (uint32_t i = 0; i < output->bias_count; i++) {
        const struct logit_bias *bias = &host->step->biases[output->first_bias + i];
        ranking[bias->token].logit += bias->bias;
    }
    if (sampling_has_penalties(sampling)) {
        const uint32_t *counts = host_backend_counts(host, output);
        for (uint32_t i = 0; i < count; i++)
            ranking[i].logit = penalise(ranking[i].logit, counts[i], sampling);
    }
    count = keep_allowed(ranking, count, step_mask(host->step, output));
    rank(ranking, count, sampling->temperature);
    if (sampling->temperature == 0 || ranking[0].logit == -INFINITY) return ranking[0].token;

    count = count_kept(ranking, count, sampling);
    qsort(ranking, count, sizeof *ranking, by_token);
    double draw = sampling_uniform(sampling, host->positions[output->row]);
    double mark = draw * total_weight(ranking, count), running = ranking[0].weight;
    uint32_t chosen = 0;
    while (chosen + 1 < count && running <= mark)
        running += ranking[++chosen].weight;
    return ranking[chosen].token;
}

void reference_answer(struct host_backend *host, uint32_t index, const double *logits,
                      struct ranked_token *ranking)
{
    const struct step_output *output = &host->step->outputs[index];
    struct token_result *result = &host->results[index];
    uint32_t count = host->shape.vocab_size;
    *result = (struct token_result){.chosen.token = TOKEN_INVALID};
    if (!reference_rank(ranking, logits, count)) return;
    double log_total = ranking[0].logit + log(total_weight(ranking, count));
    for (uint32_t i = 0; i < output->top_count; i++)
        result->top[i] =
            (struct token_logprob){ranking[i].token, (float)(ranking[i].logit - log_total)};

    list_tokens(ranking, logits, count);
    uint32_t token = output->target;
    if (token == TOKEN_TO_SAMPLE) token = choose(host, output, ranking);
    result->chosen = (struct token_logprob){token, (float)(logits[token] - log_total)};
}
