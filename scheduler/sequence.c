#include "scheduler/sequence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/grammar/matcher.h"

static int compare_tokens(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static bool is_stop_token(const struct generation *request, uint32_t token)
{
    return bsearch(&token, request->stop_tokens, request->stop_token_count, sizeof token,
                   compare_tokens) != NULL;
}

static void copy_stop_tokens(struct generation *request, uint32_t *copy)
{
    for (uint32_t i = 0; i < request->stop_token_count; i++)
        copy[i] = request->stop_tokens[i];
    qsort(copy, request->stop_token_count, sizeof *copy, compare_tokens);
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < request->stop_token_count; i++)
        if (distinct == 0 || copy[i] != copy[distinct - 1]) copy[distinct++] = copy[i];
    request->stop_tokens = copy;
    request->stop_token_count = distinct;
}

/* Lays out [bans | other biases | stop tokens' biases], so that both lists are runs of `copy`. */
static void copy_biases(struct sequence *sequence, struct logit_bias *copy)
{
    struct generation *request = &sequence->request;
    uint32_t front = 0, back = request->stop_token_count + request->bias_count;
    for (; front < request->stop_token_count; front++)
        copy[front] = (struct logit_bias){request->stop_tokens[front], -INFINITY};
    for (uint32_t i = 0; i < request->bias_count; i++)
        copy[is_stop_token(request, request->biases[i].token) ? --back : front++] =
            request->biases[i];
    sequence->early_biases = copy;
    sequence->early_bias_count = front;
    request->biases = copy + request->stop_token_count;
}

bool sequence_init(struct sequence *sequence, const struct generation *generation, void *owner)
{
    size_t token_count = (size_t)generation->prompt_length + generation->max_tokens;
    size_t stop_count = generation->stop_token_count;
    struct text salt = generation->cache_salt;
    /* One block: tokens, stop tokens, biases, salt. */
    size_t salt_offset = (token_count + stop_count) * sizeof(uint32_t) +
                         (stop_count + generation->bias_count) * sizeof(struct logit_bias);
    uint32_t *tokens = malloc(salt_offset + salt.length);
    if (!tokens) return false;
    struct matcher *matcher = generation->grammar ? matcher_create(generation->grammar) : NULL;
    if (generation->grammar && !matcher) {
        free(tokens);
        return false;
    }
    *sequence = (struct sequence){
        .owner = owner,
        .request = *generation,
        .matcher = matcher,
        .tokens = tokens,
        .length = generation->prompt_length,
        .planned_length = generation->prompt_length,
        .scores_left = generation->scores_prompt ? generation->prompt_length - 1 : 0,
    };
    sequence->request.prompt =
        memcpy(tokens, generation->prompt, generation->prompt_length * sizeof *tokens);
    copy_stop_tokens(&sequence->request, tokens + token_count);
    copy_biases(sequence, (void *)(tokens + token_count + stop_count));
    if (salt.length > 0)
        sequence->request.cache_salt.data =
            memcpy((char *)tokens + salt_offset, salt.data, salt.length);
    return true;
}

void sequence_release(struct sequence *sequence)
{
    matcher_free(sequence->matcher);
    free(sequence->tokens);
}

void sequence_leave_slot(struct sequence *sequence, struct kv_cache *cache)
{
    sequence_publish(sequence, cache);
    kv_close(cache, sequence->slot);
    sequence->computed = 0;
}

void sequence_suspect_cache(struct sequence *sequence)
{
    sequence->cache_use = CACHE_SUSPECTED;
    sequence->cached_tokens = 0;
    sequence->planned_length = sequence->length;
    if (sequence->request.scores_prompt)
        sequence->planned_scores = sequence->request.prompt_length - 1 - sequence->scores_left;
}

static uint32_t reply_length(const struct sequence *sequence)
{
    return sequence->length - sequence->request.prompt_length;
}

bool sequence_is_complete(const struct sequence *sequence)
{
    return sequence->scores_left == 0 && reply_length(sequence) == sequence->request.max_tokens;
}

enum finish_reason sequence_append(struct sequence *sequence, uint32_t token)
{
    /* Before min_tokens, a stop token comes only from a mask that allows nothing else. */
    bool may_stop = sequence->matcher || reply_length(sequence) >= sequence->request.min_tokens;
    sequence->tokens[sequence->length++] = token;
    if (may_stop && is_stop_token(&sequence->request, token)) return FINISH_STOP;
    if (sequence_is_complete(sequence)) return FINISH_LENGTH;
    if (sequence->matcher) matcher_advance(sequence->matcher, token);
    return FINISH_NONE;
}
