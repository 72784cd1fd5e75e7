#include "model/rope.h"

#include <math.h>
#include <string.h>

#include "model/config_value.h"

#define DEFAULT_THETA 10000.0

static bool read_kind(struct rope *rope, json_t *settings, struct error *error)
{
    static const char *const names[] = {
        [ROPE_DEFAULT] = "default", [ROPE_LINEAR] = "linear", [ROPE_LLAMA3] = "llama3"};
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value)
    {
        if (json_is_object(value))
            return FAIL(error, "RoPE settings by layer type (%s) are not supported", key);
    }
    const char *name = names[ROPE_DEFAULT];
    if (!config_string(settings, "type", &name, error) ||
        !config_string(settings, "rope_type", &name, error))
        return false;
    for (size_t kind = 0; kind < COUNT_OF(names); kind++) {
        if (strcmp(name, names[kind]) != 0) continue;
        rope->kind = (enum rope_kind)kind;
        return true;
    }
    return FAIL(error, "rope_type \"%s\" is not supported (only default, linear and llama3)", name);
}

static bool read_required(const json_t *settings, const char *key, double *value,
                          struct error *error)
{
    if (!config_value(settings, key)) return FAIL(error, "the RoPE scaling has no %s", key);
    return config_positive(settings, key, value, error);
}

static bool read_llama3(struct rope *rope, const json_t *config, const json_t *settings,
                        struct error *error)
{
    /* Unlike with theta, transformers lets the top level win here. */
    const char *context_key = "original_max_position_embeddings";
    if (!config_count(settings, context_key, UINT32_MAX, &rope->original_context, error) ||
        !config_count(config, context_key, UINT32_MAX, &rope->original_context, error) ||
        !read_required(settings, "low_freq_factor", &rope->low_turns, error) ||
        !read_required(settings, "high_freq_factor", &rope->high_turns, error))
        return false;
    if (rope->high_turns < rope->low_turns)
        return FAIL(error, "high_freq_factor is less than low_freq_factor");
    return true;
}

/* A setting that may stand at the top level or, with priority, among the others. */
static bool read_either(const json_t *config, const json_t *settings, const char *key,
                        double *value, struct error *error)
{
    return config_positive(config, key, value, error) &&
           config_positive(settings, key, value, error);
}

bool rope_read(struct rope *rope, const json_t *config, uint32_t context_length,
               struct error *error)
{
    *rope = (struct rope){.theta = DEFAULT_THETA, .original_context = context_length};
    json_t *scaling = config_value(config, "rope_scaling");
    json_t *parameters = config_value(config, "rope_parameters");
    if ((scaling && !json_is_object(scaling)) || (parameters && !json_is_object(parameters)))
        return FAIL(error, "rope_scaling and rope_parameters must be objects");
    json_t *settings = json_object_size(scaling) > 0 ? scaling : parameters;

    double rotated_share = 1;
    if (!read_kind(rope, settings, error) ||
        !read_either(config, settings, "rope_theta", &rope->theta, error) ||
        !read_either(config, settings, "partial_rotary_factor", &rotated_share, error))
        return false;
    if (rotated_share != 1)
        return FAIL(error, "partial_rotary_factor %g is not supported", rotated_share);
    if (rope->kind == ROPE_DEFAULT) return true;
    return read_required(settings, "factor", &rope->factor, error) &&
           (rope->kind == ROPE_LINEAR || read_llama3(rope, config, settings, error));
}

static float scale_llama3(const struct rope *rope, float frequency)
{
    float factor = (float)rope->factor;
    float low = (float)rope->low_turns, high = (float)rope->high_turns;
    float turns = (float)rope->original_context / ((float)(2 * M_PI) / frequency);
    if (turns >= high) return frequency;
    if (turns <= low) return frequency / factor;
    float kept = (turns - low) / (high - low);
    return (1 - kept) * frequency / factor + kept * frequency;
}

/* In float, as transformers has it: a position multiplies any difference. */
void rope_frequencies(const struct rope *rope, uint32_t head_size, float *frequencies)
{
    for (uint32_t pair = 0; pair < head_size / 2; pair++) {
        float frequency = 1 / powf((float)rope->theta, (float)(2 * pair) / (float)head_size);
        if (rope->kind == ROPE_LINEAR) frequency /= (float)rope->factor;
        if (rope->kind == ROPE_LLAMA3) frequency = scale_llama3(rope, frequency);
        frequencies[pair] = frequency;
    }
}
