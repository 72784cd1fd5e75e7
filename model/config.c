#include "model/config.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kernels/backend.h"
#include "model/config_value.h"
#include "model/json_file.h"
#include "model/path.h"

/* Far above any real model, and low enough that no size overflows 64 bits. */
enum { MAX_HEADS = 1 << 10, MAX_WIDTH = 1 << 20, MAX_VOCAB = 1 << 24 };

/* Those of transformers' LlamaConfig. */
enum { DEFAULT_EOS_TOKEN = 2 };
static const struct model_config defaults = {
    .layer_count = 32,
    .vocab_size = 32000,
    .hidden_size = 4096,
    .mlp_size = 11008,
    .query_heads = 32,
    .context_length = 2048,
    .norm_epsilon = 1e-6,
};

static bool check_architecture(const json_t *root, struct error *error)
{
    const char *type = NULL;
    if (!config_string(root, "model_type", &type, error)) return false;
    if (!type) return FAIL(error, "model_type is missing");
    if (strcmp(type, "llama") != 0)
        return FAIL(error, "model_type \"%s\" is not supported (only llama)", type);

    /* Early checkpoints spell it LLaMA. */
    const char *name = json_string_value(json_array_get(config_value(root, "architectures"), 0));
    if (name && strcasecmp(name, "LlamaForCausalLM") != 0)
        return FAIL(error, "architecture \"%s\" is not supported (only LlamaForCausalLM)", name);

    const char *activation = "silu";
    if (!config_string(root, "hidden_act", &activation, error)) return false;
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        return FAIL(error, "hidden_act \"%s\" is not supported (only silu)", activation);
    return true;
}

static bool check_unquantised(const json_t *root, struct error *error)
{
    const json_t *quantisation = config_value(root, "quantization_config");
    if (!quantisation) return true;
    const char *method = json_string_value(config_value(quantisation, "quant_method"));
    return FAIL(error, "quantization_config (%s) is not supported: use bf16, fp16 or fp32 weights",
                method ? method : "no quant_method");
}

static bool check_width(const char *key, uint32_t width, uint32_t most, struct error *error)
{
    if (width > 0 && width <= most && width % BACKEND_WIDTH_UNIT == 0) return true;
    return FAIL(error, "%s %u is not supported (only multiples of %d up to %u)", key, width,
                BACKEND_WIDTH_UNIT, most);
}

static bool read_sizes(struct model_config *config, const json_t *root, struct error *error)
{
    if (!config_count(root, "num_hidden_layers", MAX_LAYERS, &config->layer_count, error) ||
        !config_count(root, "vocab_size", MAX_VOCAB, &config->vocab_size, error) ||
        !config_count(root, "hidden_size", MAX_WIDTH, &config->hidden_size, error) ||
        !config_count(root, "intermediate_size", MAX_WIDTH, &config->mlp_size, error) ||
        !config_count(root, "num_attention_heads", MAX_HEADS, &config->query_heads, error) ||
        !config_count(root, "max_position_embeddings", SLUICE_MAX_KEYS, &config->context_length,
                      error))
        return false;
    config->kv_heads = config->query_heads;
    config->head_size = config->hidden_size / config->query_heads;
    if (!config_count(root, "num_key_value_heads", MAX_HEADS, &config->kv_heads, error) ||
        !config_count(root, "head_dim", MAX_WIDTH, &config->head_size, error))
        return false;
    if (config->query_heads % config->kv_heads != 0)
        return FAIL(error, "num_attention_heads %u is not a multiple of num_key_value_heads %u",
                    config->query_heads, config->kv_heads);
    return check_width("hidden_size", config->hidden_size, MAX_WIDTH, error) &&
           check_width("intermediate_size", config->mlp_size, MAX_WIDTH, error) &&
           check_width("head_dim", config->head_size, SLUICE_MAX_HEAD_SIZE, error);
}

static bool read_model(struct model_config *config, const json_t *root, struct error *error)
{
    *config = defaults;
    return check_architecture(root, error) && check_unquantised(root, error) &&
           read_sizes(config, root, error) &&
           config_positive(root, "rms_norm_eps", &config->norm_epsilon, error) &&
           config_flag(root, "attention_bias", &config->attention_bias, error) &&
           config_flag(root, "mlp_bias", &config->mlp_bias, error) &&
           config_flag(root, "tie_word_embeddings", &config->tied_head, error) &&
           rope_read(&config->rope, root, config->context_length, error);
}

static bool add_eos_token(struct model_config *config, json_int_t token, struct error *error)
{
    if (token < 0 || token >= config->vocab_size) return true; /* it can never be sampled */
    for (uint32_t i = 0; i < config->eos_count; i++)
        if (config->eos_tokens[i] == token) return true;
    if (config->eos_count == MAX_EOS_TOKENS)
        return FAIL(error, "eos_token_id lists more than %d tokens", MAX_EOS_TOKENS);
    config->eos_tokens[config->eos_count++] = (uint32_t)token;
    return true;
}

static bool read_eos_tokens(struct model_config *config, const json_t *root, struct error *error)
{
    const json_t *given = config_value(root, "eos_token_id");
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *token = json_is_array(given) ? json_array_get(given, i) : given;
        if (!json_is_integer(token))
            return FAIL(error, "eos_token_id must be a whole number or a list of them");
        if (!add_eos_token(config, json_integer_value(token), error)) return false;
    }
    return true;
}

static bool read_generation_file(struct model_config *config, const char *folder,
                                 struct error *error)
{
    char path[PATH_MAX];
    if (!path_join(path, folder, "generation_config.json", error)) return false;
    if (access(path, F_OK) != 0) return true;
    json_t *root = json_file_read(path, error);
    if (!root) return false;
    bool ok = read_eos_tokens(config, root, error);
    if (!ok) error_prefix(error, "%s", path);
    json_decref(root);
    return ok;
}

bool config_read(struct model_config *config, const char *folder, struct error *error)
{
    char path[PATH_MAX];
    if (!path_join(path, folder, "config.json", error)) return false;
    json_t *root = json_file_read(path, error);
    if (!root) return false;
    bool ok = read_model(config, root, error) && read_eos_tokens(config, root, error);
    if (!ok) error_prefix(error, "%s", path);
    bool names_eos = json_object_get(root, "eos_token_id") != NULL;
    json_decref(root);
    if (!ok || !read_generation_file(config, folder, error)) return false;
    return names_eos || config->eos_count > 0 || add_eos_token(config, DEFAULT_EOS_TOKEN, error);
}
