#include "model/checkpoint.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "model/expert_tensors.h"

/* Where a checkpoint keeps its text model. */
struct naming {
    const char *body; /* a prefix */
    const char *embedding, *head;
};

#define NAMING(body, head)                                                                         \
    {                                                                                              \
        body, body "embed_tokens", head                                                            \
    }

/* The last two are of multimodal checkpoints: as published, and as transformers 5 has them. */
static const struct naming NAMINGS[] = {
    NAMING("model.", "lm_head"),
    NAMING("language_model.model.", "language_model.lm_head"),
    NAMING("model.language_model.", "lm_head"),
};

static bool has_module(const struct safetensors *files, const char *prefix, const char *module)
{
    char name[MAX_NAME_BYTES];
    snprintf(name, sizeof name, "%s%s.weight", prefix, module);
    return files && safetensors_has(files, name);
}

static const struct naming *naming_of(const struct safetensors *files)
{
    for (size_t i = 0; i < COUNT_OF(NAMINGS); i++)
        if (has_module(files, NAMINGS[i].body, "norm")) return &NAMINGS[i];
    return &NAMINGS[0];
}

static const struct vector *walk_norm(struct walk *walk, const struct model_config *config,
                                      const char *module, uint32_t width)
{
    char name[MAX_NAME_BYTES / 2];
    snprintf(name, sizeof name, "%s.weight", module);
    return walk_vector(walk, name, width, config->traits.gains_add_one ? 1 : 0);
}

static void walk_attention(struct walk *walk, const struct model_config *config,
                           struct attention_weights *weights)
{
    const struct backend_shape *shape = &config->shape;
    uint32_t hidden = shape->hidden_size, head = shape->head_size;
    uint32_t query = shape->query_heads * head, kv = shape->kv_heads * head;
    bool qkv_bias = config->attention_bias || config->traits.qkv_bias;
    struct linear_source qkv[3];
    qkv[0] = walk_source(walk, "self_attn.q_proj", query, hidden, qkv_bias);
    qkv[1] = walk_source(walk, "self_attn.k_proj", kv, hidden, qkv_bias);
    qkv[2] = walk_source(walk, "self_attn.v_proj", kv, hidden, qkv_bias);
    weights->qkv = walk_pack(walk, "self_attn", LINEAR_QKV, qkv);
    weights->output = walk_linear(walk, "self_attn.o_proj", hidden, query, config->attention_bias);
    weights->norm = walk_norm(walk, config, "input_layernorm", hidden);
    if (config->traits.head_norms) {
        weights->query_norm = walk_norm(walk, config, "self_attn.q_norm", head);
        weights->key_norm = walk_norm(walk, config, "self_attn.k_norm", head);
    }
    if (config->traits.sinks)
        weights->sinks = walk_vector(walk, "self_attn.sinks", shape->query_heads, 0);
    if (config->traits.output_norms)
        weights->output_norm = walk_norm(walk, config, "post_attention_layernorm", hidden);
}

static void walk_mlp(struct walk *walk, const struct model_config *config,
                     struct mlp_weights *weights)
{
    uint32_t hidden = config->shape.hidden_size, inner = config->shape.mlp_size;
    struct linear_source gate_up[2];
    gate_up[0] = walk_source(walk, "mlp.gate_proj", inner, hidden, config->mlp_bias);
    gate_up[1] = walk_source(walk, "mlp.up_proj", inner, hidden, config->mlp_bias);
    weights->gate_up = walk_pack(walk, "mlp", LINEAR_GATED, gate_up);
    weights->down = walk_linear(walk, "mlp.down_proj", hidden, inner, config->mlp_bias);
    if (config->traits.output_norms)
        weights->output_norm = walk_norm(walk, config, "post_feedforward_layernorm", hidden);
}

static struct layer_weights walk_layer(struct walk *walk, const struct model_config *config,
                                       uint32_t index)
{
    struct layer_weights layer = {0};
    walk_attention(walk, config, &layer.attention);
    /* Where there are output norms, Llama's name for this norm is taken by one of them. */
    const char *norm =
        config->traits.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm";
    layer.mlp.norm = layer.experts.norm = walk_norm(walk, config, norm, config->shape.hidden_size);
    if (config->layer_has_experts[index])
        walk_experts(walk, config, &layer.experts);
    else
        walk_mlp(walk, config, &layer.mlp);
    return layer;
}

/* A tied table may be stored under either name. */
static void walk_tables(struct walk *walk, const struct model_config *config,
                        const struct naming *naming, struct model_weights *weights)
{
    uint32_t vocab = config->shape.vocab_size, hidden = config->shape.hidden_size;
    bool only_head = config->tied_head && !has_module(walk->files, "", naming->embedding) &&
                     has_module(walk->files, "", naming->head);
    weights->embedding =
        walk_linear(walk, only_head ? naming->head : naming->embedding, vocab, hidden, false);
    weights->head = config->tied_head ? weights->embedding
                                      : walk_linear(walk, naming->head, vocab, hidden, false);
}

/* A tensor is resident twice while it is packed, so the two largest go first. */
static bool walk_model(struct walk *walk, const struct model_config *config,
                       struct model_weights *weights)
{
    const struct naming *naming = naming_of(walk->files);
    walk_tables(walk, config, naming, weights);
    for (uint32_t index = 0; index < config->shape.layer_count; index++) {
        snprintf(walk->prefix, sizeof walk->prefix, "%slayers.%u.", naming->body, index);
        struct layer_weights layer = walk_layer(walk, config, index);
        if (weights->layers) weights->layers[index] = layer;
    }
    snprintf(walk->prefix, sizeof walk->prefix, "%s", naming->body);
    weights->final_norm = walk_norm(walk, config, "norm", config->shape.hidden_size);
    return !walk->failed;
}

/* Older checkpoints store RoPE's frequencies, which follow from the config. */
static bool is_unused_layer_tensor(const char *name, const void *context)
{
    const struct walk *walk = context;
    return strncmp(name, walk->prefix, strlen(walk->prefix)) == 0 &&
           !strstr(name, ".rotary_emb.inv_freq") && !json_object_get(walk->names, name);
}

/* Without such a tensor the model would run, and give wrong results. */
static bool check_all_layer_tensors_used(struct walk *walk)
{
    snprintf(walk->prefix, sizeof walk->prefix, "%slayers.", naming_of(walk->files)->body);
    const char *unused = safetensors_first_name(walk->files, is_unused_layer_tensor, walk);
    return !unused ||
           FAIL(walk->error, "config.json does not account for the checkpoint's tensor %s", unused);
}

static bool check_and_count(struct checkpoint *checkpoint, struct error *error)
{
    struct walk walk = {.files = checkpoint->files,
                        .as_int8 = checkpoint->as_int8,
                        .names = json_object(),
                        .error = error};
    if (!walk.names) return FAIL_NO_MEMORY(error);
    bool ok = walk_model(&walk, &checkpoint->config, &(struct model_weights){0}) &&
              (!walk.files || check_all_layer_tensors_used(&walk));
    checkpoint->sizes = walk.sizes;
    json_decref(walk.names);
    return ok;
}

/* As transformers does, believes the files over a config that ties two different tables. */
static bool untie_different_tables(struct checkpoint *checkpoint, struct error *error)
{
    struct model_config *config = &checkpoint->config;
    const struct naming *naming = naming_of(checkpoint->files);
    if (!config->tied_head || !has_module(checkpoint->files, "", naming->embedding) ||
        !has_module(checkpoint->files, "", naming->head))
        return true;
    struct walk walk = {.files = checkpoint->files, .error = error};
    struct tensor_shape shape = {.sizes = {config->shape.vocab_size, config->shape.hidden_size}};
    struct stored_tensor table = walk_find(&walk, naming->embedding, ".weight", shape);
    struct stored_tensor head = walk_find(&walk, naming->head, ".weight", shape);
    if (walk.failed) return false;
    config->tied_head = safetensors_equal(&table, &head);
    return true;
}

bool checkpoint_from_config(struct checkpoint *checkpoint, const struct model_config *config,
                            struct error *error)
{
    *checkpoint = (struct checkpoint){.config = *config};
    return check_and_count(checkpoint, error);
}

/* Random layers make all the rows of a sequence alike, and then a few experts get them all, which
 * is quicker than a trained model. Rows stay apart if the embedding outweighs what layers add. */
static void spread_dummy_routing(struct backend_shape *shape)
{
    if (shape->experts.count > 0)
        shape->embedding_scale = sqrtf((float)shape->hidden_size * (float)shape->layer_count);
}

bool checkpoint_open(struct checkpoint *checkpoint, const char *folder, bool dummy_weights,
                     struct error *error)
{
    struct model_config config;
    if (!config_read(&config, folder, error)) return false;
    if (dummy_weights) {
        spread_dummy_routing(&config.shape);
        return checkpoint_from_config(checkpoint, &config, error);
    }
    *checkpoint = (struct checkpoint){.config = config, .files = safetensors_open(folder, error)};
    if (checkpoint->files && untie_different_tables(checkpoint, error) &&
        check_and_count(checkpoint, error))
        return true;
    checkpoint_close(checkpoint);
    return false;
}

bool checkpoint_quantize(struct checkpoint *checkpoint, const struct sluice_device *device,
                         struct error *error)
{
    if (!device->is_host)
        return FAIL(error,
                    "--quantization int8 runs only on the CPU, and the device is %s: leave it out, "
                    "or add --device cpu",
                    device->description);
    checkpoint->as_int8 = true;
    return check_and_count(checkpoint, error);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    safetensors_close(checkpoint->files);
    checkpoint->files = NULL;
}

uint64_t checkpoint_staging_bytes(const struct checkpoint *checkpoint)
{
    if (checkpoint->files) return checkpoint->sizes.transposed_bytes;
    return checkpoint->sizes.most_elements[DUMMY_MATRIX] * sizeof(uint16_t);
}

/* Then the system would make room by dropping the files' pages that have yet to be read, since
 * those were used longest ago. */
static bool crowds_out_files(const struct checkpoint *checkpoint, struct sluice_device *device)
{
    return checkpoint->files && device->is_host &&
           checkpoint->sizes.bytes + safetensors_bytes(checkpoint->files) >
               device->ops->memory(device).free_bytes;
}

bool checkpoint_pack(const struct checkpoint *checkpoint, struct backend *backend,
                     struct model_weights *weights, struct error *error)
{
    struct walk walk = {.files = checkpoint->files,
                        .backend = backend,
                        .as_int8 = checkpoint->as_int8,
                        .error = error};
    walk.evicts = crowds_out_files(checkpoint, backend->device);
    if (!checkpoint->files) {
        walk.dummy = dummy_weights_create(checkpoint->config.shape.hidden_size,
                                          checkpoint->sizes.most_elements);
        if (!walk.dummy) return FAIL_NO_MEMORY(error);
    }
    struct progress progress = progress_start("loaded", checkpoint->sizes.bytes);
    if (checkpoint->shows_progress) walk.progress = &progress;
    bool ok = walk_model(&walk, &checkpoint->config, weights);
    progress_pause(&progress);
    dummy_weights_free(walk.dummy);
    buffer_free(&walk.found);
    return ok;
}
