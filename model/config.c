#include "model/config.h"

#include <math.h>
#include <string.h>

#include "kernels/backend.h"
#include "model/config_layers.h"
#include "model/config_value.h"
#include "model/json_file.h"
#include "model/path.h"
#include "model/settings.h"

#define SWIGLU_ALPHA 1.702 /* that of GATE_CLAMPED_SWIGLU */

static bool check_plain_decoder(const json_t *settings, struct error *error)
{
    bool is_causal = true, is_bidirectional = false;
    if (!config_flag(settings, "is_causal", &is_causal, error) ||
        !config_flag(settings, "use_bidirectional_attention", &is_bidirectional, error))
        return false;
    if (!is_causal || is_bidirectional)
        return FAIL(error, "bidirectional attention (%s) is not supported",
                    is_causal ? "use_bidirectional_attention" : "is_causal");
    const json_t *overrides = field(settings, "per_layer_config");
    return json_object_size(overrides) + json_array_size(overrides) == 0 ||
           FAIL(error, "per_layer_config is not supported");
}

static bool read_sizes(struct backend_shape *shape, const json_t *settings, struct error *error)
{
    if (!config_count(settings, "num_hidden_layers", MAX_LAYERS, &shape->layer_count, error) ||
        !config_count(settings, "vocab_size", MAX_VOCAB, &shape->vocab_size, error) ||
        !config_width(settings, "hidden_size", MAX_WIDTH, &shape->hidden_size, error) ||
        !config_width(settings, "intermediate_size", MAX_WIDTH, &shape->mlp_size, error) ||
        !config_count(settings, "num_attention_heads", MAX_HEADS, &shape->query_heads, error))
        return false;
    shape->kv_heads = shape->query_heads;
    shape->head_size = shape->hidden_size / shape->query_heads;
    if (!config_count(settings, "num_key_value_heads", MAX_HEADS, &shape->kv_heads, error) ||
        !config_width(settings, "head_dim", SLUICE_MAX_HEAD_SIZE, &shape->head_size, error))
        return false;
    return shape->query_heads % shape->kv_heads == 0 ||
           FAIL(error, "num_attention_heads %u is not a multiple of num_key_value_heads %u",
                shape->query_heads, shape->kv_heads);
}

static bool read_scales(struct model_config *config, const json_t *settings, struct error *error)
{
    struct backend_shape *shape = &config->shape;
    double epsilon = 0, score_divisor_squared = shape->head_size, score_cap = 0, logit_cap = 0;
    if (!config_positive(settings, "rms_norm_eps", &epsilon, error) ||
        !config_positive(settings, "query_pre_attn_scalar", &score_divisor_squared, error) ||
        !config_positive(settings, "attn_logit_softcapping", &score_cap, error) ||
        !config_positive(settings, "final_logit_softcapping", &logit_cap, error))
        return false;
    shape->norm_epsilon = (float)epsilon;
    shape->attention_scale = (float)(1 / sqrt(score_divisor_squared));
    shape->attention_softcap = (float)score_cap;
    shape->logit_softcap = (float)logit_cap;
    shape->embedding_scale = config->traits.scales_embedding ? (float)sqrt(shape->hidden_size) : 1;
    return true;
}

static bool read_clamped_swiglu(struct gating *gating, const json_t *settings, struct error *error)
{
    double limit = 0, alpha = SWIGLU_ALPHA;
    if (!config_positive(settings, "swiglu_limit", &limit, error) ||
        !config_positive(settings, "swiglu_alpha", &alpha, error))
        return false;
    *gating = (struct gating){GATE_CLAMPED_SWIGLU, (float)limit};
    return (float)alpha == (float)SWIGLU_ALPHA ||
           FAIL(error, "swiglu_alpha %g is not supported (only %g)", alpha, SWIGLU_ALPHA);
}

static bool read_gating(struct gating *gating, const json_t *settings, struct error *error)
{
    if (field(settings, "swiglu_limit")) return read_clamped_swiglu(gating, settings, error);
    const char *key = field(settings, "hidden_act") ? "hidden_act" : "hidden_activation";
    const char *name = "";
    if (!config_string(settings, key, &name, error)) return false;
    bool is_silu = strcmp(name, "silu") == 0 || strcmp(name, "swish") == 0;
    gating->function = is_silu ? GATE_SILU : GATE_GELU_TANH;
    return is_silu || strcmp(name, "gelu_pytorch_tanh") == 0 ||
           FAIL(error, "%s \"%s\" is not supported (only silu and gelu_pytorch_tanh)", key, name);
}

static bool read_quantisation(struct model_config *config, const json_t *settings,
                              struct error *error)
{
    const json_t *quantisation = field(settings, "quantization_config");
    if (!quantisation) return true;
    const char *method = "no quant_method";
    if (!config_string(quantisation, "quant_method", &method, error)) return false;
    config->mxfp4_experts = config->traits.interleaved_experts && strcmp(method, "mxfp4") == 0;
    if (!config->mxfp4_experts)
        return FAIL(error,
                    "quantization_config (%s) is not supported: use bf16, fp16 or fp32 weights, or "
                    "gpt-oss in mxfp4",
                    method);
    const struct backend_shape *shape = &config->shape;
    if (shape->hidden_size % MXFP4_GROUP == 0 && shape->experts.mlp_size % MXFP4_GROUP == 0)
        return true;
    return FAIL(error, "for mxfp4, hidden_size and intermediate_size must be multiples of %d",
                MXFP4_GROUP);
}

static bool read_positions(struct model_config *config, const json_t *settings, struct error *error)
{
    uint32_t *length = &config->context_length;
    if (!config_count(settings, "max_position_embeddings", SLUICE_MAX_KEYS, length, error) ||
        !rope_read(config->rope, settings, *length, error))
        return false;
    /* Qwen's users turn YaRN on to get a longer context, and leave the other key as it is. */
    const struct rope *rope = &config->rope[LAYER_FULL];
    if (rope->kind == ROPE_YARN)
        *length =
            (uint32_t)fmin(fmax(*length, rope->original_context * rope->factor), SLUICE_MAX_KEYS);
    return true;
}

static bool read_model(struct model_config *config, const json_t *settings, struct error *error)
{
    struct backend_shape *shape = &config->shape;
    return check_plain_decoder(settings, error) && read_sizes(shape, settings, error) &&
           read_scales(config, settings, error) && read_gating(&shape->gating, settings, error) &&
           config_read_windows(shape, settings, error) &&
           config_read_experts(config, settings, error) &&
           read_quantisation(config, settings, error) && read_positions(config, settings, error) &&
           config_flag(settings, "attention_bias", &config->attention_bias, error) &&
           config_flag(settings, "mlp_bias", &config->mlp_bias, error) &&
           config_flag(settings, "tie_word_embeddings", &config->tied_head, error);
}

static bool add_eos_token(struct model_config *config, double token, struct error *error)
{
    if (token < 0 || token >= config->shape.vocab_size) return true; /* it can never be sampled */
    for (uint32_t i = 0; i < config->eos_count; i++)
        if (config->eos_tokens[i] == token) return true;
    if (config->eos_count == MAX_EOS_TOKENS)
        return FAIL(error, "eos_token_id lists more than %d tokens", MAX_EOS_TOKENS);
    config->eos_tokens[config->eos_count++] = (uint32_t)token;
    return true;
}

static bool read_eos_tokens(struct model_config *config, const json_t *root, struct error *error)
{
    const json_t *given = field(root, "eos_token_id");
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_is_array(given) ? json_array_get(given, i) : given;
        if (!config_is_whole(token))
            return FAIL(error, "eos_token_id must be a whole number or a list of them");
        if (!add_eos_token(config, json_number_value(token), error)) return false;
    }
    return true;
}

/* A family's default end token counts only if neither file names any. */
static bool read_model_file(struct model_config *config, const json_t *file,
                            bool generation_names_eos, struct error *error)
{
    const struct family *family;
    if (!settings_find_family(file, &family, error)) return false;
    *config = (struct model_config){.traits = family->traits, .stop_names = family->stop_names};
    bool wants_eos = !generation_names_eos || field(file, "eos_token_id");
    json_t *settings = settings_create(file, family, error);
    bool ok = settings && read_model(config, settings, error) &&
              (!wants_eos || read_eos_tokens(config, settings, error));
    json_decref(settings);
    return ok;
}

bool config_read(struct model_config *config, const char *folder, struct error *error)
{
    char path[PATH_MAX], generation_path[PATH_MAX];
    if (!path_join(path, folder, "config.json", error)) return false;
    json_t *file = json_file_read(path, error), *generation = NULL;
    bool ok = file && json_file_read_if_there(folder, "generation_config.json", generation_path,
                                              &generation, error);
    bool generation_names_eos = field(generation, "eos_token_id") != NULL;
    ok = ok &&
         (read_model_file(config, file, generation_names_eos, error) || FAIL_IN(error, "%s", path));
    ok =
        ok && (read_eos_tokens(config, generation, error) || FAIL_IN(error, "%s", generation_path));
    json_decref(file);
    json_decref(generation);
    return ok;
}
