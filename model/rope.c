#include "model/rope.h"

#include <math.h>
#include <string.h>

#include "model/config_value.h"

enum { YARN_DEFAULT_LOW_TURNS = 1, YARN_DEFAULT_HIGH_TURNS = 32 };
#define YARN_SCALE_SLOPE 0.1
#define YARN_NARROWEST_RAMP 0.001

/* Reading. `settings` is the model's top object, and `parameters` the one about a RoPE. */

static bool read_kind(struct rope *rope, json_t *parameters, struct error *error)
{
    static const char *const names[] = {[ROPE_DEFAULT] = "default",
                                        [ROPE_LINEAR] = "linear",
                                        [ROPE_LLAMA3] = "llama3",
                                        [ROPE_YARN] = "yarn"};
    const char *key;
    json_t *value;
    json_object_foreach(parameters, key, value)
    {
        if (json_is_object(value))
            return FAIL(error, "RoPE settings by layer type (%s) are not supported here", key);
    }
    const char *name = names[ROPE_DEFAULT];
    if (!config_string(parameters, "type", &name, error) ||
        !config_string(parameters, "rope_type", &name, error))
        return false;
    for (size_t kind = 0; kind < COUNT_OF(names); kind++) {
        if (strcmp(name, names[kind]) != 0) continue;
        rope->kind = (enum rope_kind)kind;
        return true;
    }
    return FAIL(error, "rope_type \"%s\" is not supported (only default, linear, llama3 and yarn)",
                name);
}

static bool read_required(const json_t *parameters, const char *key, double *value,
                          struct error *error)
{
    if (!field(parameters, key)) return FAIL(error, "the RoPE scaling has no %s", key);
    return config_positive(parameters, key, value, error);
}

/* For the keys that transformers takes to be absent if they are zero. */
static bool read_unless_zero(const json_t *parameters, const char *key, double *value,
                             struct error *error)
{
    const json_t *given = field(parameters, key);
    return (json_is_number(given) && json_number_value(given) == 0) ||
           config_positive(parameters, key, value, error);
}

static bool read_llama3(struct rope *rope, const json_t *parameters, struct error *error)
{
    if (!read_required(parameters, "low_freq_factor", &rope->low_turns, error) ||
        !read_required(parameters, "high_freq_factor", &rope->high_turns, error))
        return false;
    return rope->high_turns >= rope->low_turns ||
           FAIL(error, "high_freq_factor is less than low_freq_factor");
}

static double yarn_scale(double factor, double weight)
{
    return factor > 1 ? YARN_SCALE_SLOPE * weight * log(factor) + 1 : 1;
}

static bool read_yarn(struct rope *rope, const json_t *parameters, struct error *error)
{
    rope->low_turns = YARN_DEFAULT_LOW_TURNS;
    rope->high_turns = YARN_DEFAULT_HIGH_TURNS;
    rope->rounds_ramp = !json_is_null(json_object_get(parameters, "truncate"));
    double weight = 0, divisor_weight = 0;
    if (!read_unless_zero(parameters, "beta_slow", &rope->low_turns, error) ||
        !read_unless_zero(parameters, "beta_fast", &rope->high_turns, error) ||
        !read_unless_zero(parameters, "mscale", &weight, error) ||
        !read_unless_zero(parameters, "mscale_all_dim", &divisor_weight, error) ||
        !config_flag(parameters, "truncate", &rope->rounds_ramp, error))
        return false;
    if (rope->high_turns < rope->low_turns) return FAIL(error, "beta_fast is less than beta_slow");
    if (rope->theta <= 1) return FAIL(error, "for yarn, rope_theta must be more than 1");
    rope->scale = weight > 0 && divisor_weight > 0
                      ? yarn_scale(rope->factor, weight) / yarn_scale(rope->factor, divisor_weight)
                      : yarn_scale(rope->factor, 1);
    return config_positive(parameters, "attention_factor", &rope->scale, error);
}

/* Changes only what `parameters` names, but for the kind. */
static bool read_parameters(struct rope *rope, const json_t *settings, json_t *parameters,
                            struct error *error)
{
    double rotated_share = 1;
    if (!read_kind(rope, parameters, error) ||
        !config_positive(parameters, "rope_theta", &rope->theta, error) ||
        !config_positive(settings, "partial_rotary_factor", &rotated_share, error) ||
        !config_positive(parameters, "partial_rotary_factor", &rotated_share, error))
        return false;
    if (rotated_share != 1)
        return FAIL(error, "partial_rotary_factor %g is not supported", rotated_share);
    if (rope->kind == ROPE_DEFAULT) return true;

    /* Unlike with theta, transformers lets the top level win here. */
    const char *context_key = "original_max_position_embeddings";
    if (!read_required(parameters, "factor", &rope->factor, error) ||
        !config_count(parameters, context_key, UINT32_MAX, &rope->original_context, error) ||
        !config_count(settings, context_key, UINT32_MAX, &rope->original_context, error))
        return false;
    if (rope->kind == ROPE_LLAMA3) return read_llama3(rope, parameters, error);
    return rope->kind == ROPE_LINEAR || read_yarn(rope, parameters, error);
}

/* Gemma 3's form. `rope_scaling`, the older spelling, is about the full layers alone. */
static bool read_by_layer_kind(struct rope ropes[LAYER_KIND_COUNT], const json_t *settings,
                               json_t *scaling, const json_t *by_kind, struct error *error)
{
    json_t *full = json_object_get(by_kind, layer_kind_name(LAYER_FULL));
    json_t *window = json_object_get(by_kind, layer_kind_name(LAYER_WINDOW));
    if (json_object_size(by_kind) != (size_t)json_is_object(full) + json_is_object(window))
        return FAIL(error, "rope_parameters must hold an object for each layer type");
    if (full && scaling && !field(scaling, "rope_type") && !field(scaling, "type"))
        return FAIL(error, "rope_scaling beside rope_parameters must name its rope_type");
    if (!config_positive(settings, "rope_local_base_freq", &ropes[LAYER_WINDOW].theta, error) ||
        !read_parameters(&ropes[LAYER_WINDOW], settings, window, error) ||
        !config_positive(full, "rope_theta", &ropes[LAYER_FULL].theta, error) ||
        !read_parameters(&ropes[LAYER_FULL], settings, scaling ? scaling : full, error))
        return false;
    /* transformers overlooks it in this form, so it is unclear what such a model was trained on. */
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (ropes[kind].kind == ROPE_YARN && !ropes[kind].rounds_ramp)
            return FAIL(error, "yarn with truncate false is not supported by layer type");
    return true;
}

bool rope_read(struct rope ropes[LAYER_KIND_COUNT], const json_t *settings, uint32_t context_length,
               struct error *error)
{
    json_t *scaling = field(settings, "rope_scaling");
    json_t *parameters = field(settings, "rope_parameters");
    if ((scaling && !json_is_object(scaling)) || (parameters && !json_is_object(parameters)))
        return FAIL(error, "rope_scaling and rope_parameters must be objects");
    if (json_object_size(scaling) == 0) scaling = NULL;

    struct rope rope = {.scale = 1, .original_context = context_length};
    if (!config_positive(settings, "rope_theta", &rope.theta, error)) return false;
    bool is_by_kind = field(settings, "rope_local_base_freq") != NULL;
    if (!is_by_kind && !read_parameters(&rope, settings, scaling ? scaling : parameters, error))
        return false;
    ropes[LAYER_FULL] = ropes[LAYER_WINDOW] = rope;
    return !is_by_kind || read_by_layer_kind(ropes, settings, scaling, parameters, error);
}

/* Frequencies. In float, as transformers has them: a position multiplies any difference. */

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

/* The index, not a whole number, of the pair that turns so often within the original context. */
static double pair_that_turns(const struct rope *rope, uint32_t head_size, double turns)
{
    return head_size * log(rope->original_context / (turns * 2 * M_PI)) / (2 * log(rope->theta));
}

static float yarn_slowed_share(const struct rope *rope, uint32_t head_size, uint32_t pair)
{
    double first = pair_that_turns(rope, head_size, rope->high_turns);
    double last = pair_that_turns(rope, head_size, rope->low_turns);
    first = fmax(rope->rounds_ramp ? floor(first) : first, 0);
    last = fmin(rope->rounds_ramp ? ceil(last) : last, head_size - 1);
    if (first == last) last += YARN_NARROWEST_RAMP;
    return fminf(fmaxf(((float)pair - (float)first) / (float)(last - first), 0), 1);
}

void rope_frequencies(const struct rope *rope, uint32_t head_size, float *frequencies)
{
    for (uint32_t pair = 0; pair < head_size / 2; pair++) {
        float slowness = powf((float)rope->theta, (float)(2 * pair) / (float)head_size);
        float frequency = 1 / slowness;
        if (rope->kind == ROPE_LINEAR) frequency /= (float)rope->factor;
        if (rope->kind == ROPE_LLAMA3) frequency = scale_llama3(rope, frequency);
        if (rope->kind == ROPE_YARN) {
            float kept = 1 - yarn_slowed_share(rope, head_size, pair);
            frequency = 1 / ((float)rope->factor * slowness) * (1 - kept) + frequency * kept;
        }
        frequencies[pair] = frequency;
    }
}
