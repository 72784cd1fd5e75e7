#include "server/api/sampling_fields.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "scheduler/generation.h"

#define MAX_PENALTY 2.0
#define MAX_BIAS 100.0

bool read_sampling(const json_t *object, struct sampling *sampling, struct refusal *refusal)
{
    int64_t top_k = sampling->top_k;
    if (!field_float(object, "temperature", 0, FLT_MAX, &sampling->temperature, refusal) ||
        !field_float(object, "top_p", 0, 1, &sampling->top_p, refusal) ||
        !field_float(object, "min_p", 0, 1, &sampling->min_p, refusal) ||
        !field_integer(object, "top_k", -1, INT64_MAX, &top_k, refusal) ||
        !field_float(object, "repetition_penalty", FLT_MIN, FLT_MAX, &sampling->repetition_penalty,
                     refusal) ||
        !field_float(object, "frequency_penalty", -MAX_PENALTY, MAX_PENALTY,
                     &sampling->frequency_penalty, refusal) ||
        !field_float(object, "presence_penalty", -MAX_PENALTY, MAX_PENALTY,
                     &sampling->presence_penalty, refusal))
        return false;
    if (sampling->temperature < FLT_MIN) sampling->temperature = 0;
    sampling->top_k = top_k > 0 && top_k <= UINT32_MAX ? (uint32_t)top_k : 0;
    return true;
}

/* Takes only the one plain spelling, so that distinct keys are distinct tokens. */
static bool parse_token_key(const char *key, uint32_t vocab_size, uint32_t *token)
{
    *token = (uint32_t)strtoul(key, NULL, 10);
    char plain[16];
    snprintf(plain, sizeof plain, "%u", *token);
    return strcmp(key, plain) == 0 && *token < vocab_size;
}

bool read_logit_biases(const json_t *body, uint32_t vocab_size, struct buffer *biases,
                       struct refusal *refusal)
{
    json_t *map = field(body, "logit_bias");
    if (!map) return true;
    if (!json_is_object(map) || json_object_size(map) > MAX_LOGIT_BIASES)
        return REFUSE(refusal, "logit_bias",
                      "logit_bias must be an object that maps at most %d token ids to numbers",
                      MAX_LOGIT_BIASES);
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value)
    {
        struct logit_bias bias = {.bias =
                                      fmin(fmax(json_number_value(value), -MAX_BIAS), MAX_BIAS)};
        if (!parse_token_key(key, vocab_size, &bias.token))
            return REFUSE(refusal, "logit_bias",
                          "logit_bias has the key '%.32s', which is not a token id from 0 to %u",
                          key, vocab_size - 1);
        if (!json_is_number(value))
            return REFUSE(refusal, "logit_bias", "logit_bias for %s must be a number", key);
        buffer_append(biases, &bias, sizeof bias);
    }
    return !biases->failed || REFUSE_NO_MEMORY(refusal);
}
