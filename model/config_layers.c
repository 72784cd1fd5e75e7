#include "model/config_layers.h"

#include <string.h>

#include "model/config_value.h"
#include "sluice/attention.h"

static bool read_listed_kinds(struct backend_shape *shape, const json_t *list, struct error *error)
{
    if (json_array_size(list) != shape->layer_count)
        return FAIL(error, "layer_types must list all %u layers", shape->layer_count);
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        const char *name = json_string_value(json_array_get(list, layer));
        if (!name) return FAIL(error, "layer_types must hold strings");
        bool slides = strcmp(name, layer_kind_name(LAYER_WINDOW)) == 0;
        if (!slides && strcmp(name, layer_kind_name(LAYER_FULL)) != 0)
            return FAIL(error, "layer type \"%s\" is not supported (only %s and %s)", name,
                        layer_kind_name(LAYER_FULL), layer_kind_name(LAYER_WINDOW));
        shape->layer_kinds[layer] = slides ? LAYER_WINDOW : LAYER_FULL;
    }
    return true;
}

/* With a pattern of n, every nth layer is full. Otherwise the first `max_window_layers` are, in
 * spite of that key's name. */
static bool read_implied_kinds(struct backend_shape *shape, const json_t *settings,
                               struct error *error)
{
    uint32_t pattern = 0, first_window = 0;
    if (!config_count(settings, "sliding_window_pattern", UINT32_MAX, &pattern, error) ||
        !config_whole(settings, "max_window_layers", UINT32_MAX, &first_window, error))
        return false;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        bool slides = pattern ? (layer + 1) % pattern != 0 : shape->window && layer >= first_window;
        shape->layer_kinds[layer] = slides ? LAYER_WINDOW : LAYER_FULL;
    }
    return true;
}

bool config_read_windows(struct backend_shape *shape, const json_t *settings, struct error *error)
{
    bool is_used = true;
    if (!config_flag(settings, "use_sliding_window", &is_used, error)) return false;
    if (is_used &&
        !config_count(settings, "sliding_window", SLUICE_MAX_KEYS, &shape->window, error))
        return false;
    const json_t *list = field(settings, "layer_types");
    if (!(list ? read_listed_kinds(shape, list, error)
               : read_implied_kinds(shape, settings, error)))
        return false;
    if (!has_layers(shape, LAYER_WINDOW)) {
        shape->window = 0;
        return true;
    }
    return shape->window > 0 ||
           FAIL(error, "some layers slide, but %s",
                is_used ? "sliding_window is null" : "use_sliding_window is false");
}

static bool choose_expert_layers(struct model_config *config, const json_t *settings,
                                 struct error *error)
{
    const struct backend_shape *shape = &config->shape;
    uint32_t step = 1;
    if (!config_count(settings, "decoder_sparse_step", UINT32_MAX, &step, error)) return false;
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        config->layer_has_experts[layer] = shape->experts.count > 0 && (layer + 1) % step == 0;

    const json_t *dense = field(settings, "mlp_only_layers");
    bool is_valid = !dense || json_is_array(dense);
    for (size_t i = 0; is_valid && i < json_array_size(dense); i++) {
        const json_t *entry = json_array_get(dense, i);
        is_valid = config_is_whole(entry);
        double layer = json_number_value(entry);
        if (layer >= 0 && layer < shape->layer_count)
            config->layer_has_experts[(size_t)layer] = false;
    }
    return is_valid || FAIL(error, "mlp_only_layers must be a list of whole numbers");
}

bool config_read_experts(struct model_config *config, const json_t *settings, struct error *error)
{
    struct backend_shape *shape = &config->shape;
    struct expert_shape *experts = &shape->experts;
    experts->mlp_size = shape->mlp_size;
    bool renormalises = true;
    if (!config_whole(settings, "num_experts", MAX_EXPERTS, &experts->count, error) ||
        !config_count(settings, "num_local_experts", MAX_EXPERTS, &experts->count, error) ||
        !config_count(settings, "num_experts_per_tok", MAX_EXPERTS_PER_TOKEN, &experts->per_token,
                      error) ||
        !config_width(settings, "moe_intermediate_size", MAX_WIDTH, &experts->mlp_size, error) ||
        !config_flag(settings, "norm_topk_prob", &renormalises, error) ||
        !choose_expert_layers(config, settings, error))
        return false;
    experts->softmax_over_all = !renormalises;

    if (!memchr(config->layer_has_experts, false, shape->layer_count)) shape->mlp_size = 0;
    if (!memchr(config->layer_has_experts, true, shape->layer_count))
        *experts = (struct expert_shape){0};
    return experts->per_token <= experts->count ||
           FAIL(error, "num_experts_per_tok %u is more than the %u experts", experts->per_token,
                experts->count);
}
