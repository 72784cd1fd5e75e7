#include "model/checkpoint.h"

#include <stdio.h>

#include "model/dummy_weights.h"
#include "model/safetensors.h"

#define EMBEDDING_MODULE "model.embed_tokens"
#define HEAD_MODULE "lm_head"

enum { MAX_NAME_BYTES = 96, MAX_SOURCES = 3 };

/* One walk over the tensors both checks and packs them. After a failure it does nothing more. */
struct walk {
    const struct checkpoint *checkpoint;
    struct backend *backend;     /* NULL to check and count only */
    struct dummy_weights *dummy; /* set to pack a checkpoint that has no files */
    char prefix[MAX_NAME_BYTES / 2];
    uint64_t parameter_count;
    size_t largest_tensor;
    bool failed;
    struct error *error;
};

struct linear_layout {
    enum linear_kind kind;
    const char *modules[MAX_SOURCES];
    uint32_t outputs[MAX_SOURCES];
    uint32_t inputs;
    bool has_bias;
};

static struct tensor find_tensor(struct walk *walk, const char *module, const char *suffix,
                                 uint32_t rows, uint32_t columns)
{
    struct tensor tensor = {.rows = rows, .columns = columns};
    walk->parameter_count += (size_t)rows * columns;
    walk->largest_tensor = MAX(walk->largest_tensor, (size_t)rows * columns);
    if (walk->dummy) dummy_weights_next(walk->dummy, &tensor);
    if (walk->checkpoint->files && !walk->failed) {
        char name[MAX_NAME_BYTES];
        snprintf(name, sizeof name, "%s%s.%s", walk->prefix, module, suffix);
        walk->failed = !safetensors_find(walk->checkpoint->files, name, &tensor, walk->error);
    }
    return tensor;
}

static void release_tensor(const struct walk *walk, const struct tensor *tensor)
{
    if (walk->checkpoint->files && tensor->data) safetensors_release(tensor);
}

static void note_backend_failure(struct walk *walk, const char *module)
{
    error_set(walk->error, "cannot load %s%s: %s", walk->prefix, module,
              walk->backend->device->error.message);
    walk->failed = true;
}

static const struct vector *visit_norm(struct walk *walk, const char *module)
{
    struct tensor gain =
        find_tensor(walk, module, "weight", 1, walk->checkpoint->config.hidden_size);
    if (walk->failed || !walk->backend) return NULL;
    if (walk->dummy) dummy_weights_next_gain(walk->dummy, &gain);
    const struct vector *norm = walk->backend->ops->load_vector(walk->backend, &gain);
    if (!norm) note_backend_failure(walk, module);
    release_tensor(walk, &gain);
    return norm;
}

static const struct linear *visit_linear(struct walk *walk, struct linear_layout layout)
{
    struct linear_source sources[MAX_SOURCES] = {0};
    uint32_t count = linear_source_count(layout.kind);
    for (uint32_t i = 0; i < count; i++) {
        const char *module = layout.modules[i];
        sources[i].weight = find_tensor(walk, module, "weight", layout.outputs[i], layout.inputs);
        if (layout.has_bias)
            sources[i].bias = find_tensor(walk, module, "bias", 1, layout.outputs[i]);
    }
    if (walk->failed || !walk->backend) return NULL;
    const struct linear *linear =
        walk->backend->ops->load_linear(walk->backend, layout.kind, sources);
    if (!linear) note_backend_failure(walk, layout.modules[0]);
    for (uint32_t i = 0; i < count; i++) {
        release_tensor(walk, &sources[i].weight);
        release_tensor(walk, &sources[i].bias);
    }
    return linear;
}

static const struct linear *visit_plain(struct walk *walk, const char *module, uint32_t outputs,
                                        uint32_t inputs, bool has_bias)
{
    return visit_linear(
        walk, (struct linear_layout){LINEAR_PLAIN, {module}, {outputs}, inputs, has_bias});
}

static struct layer_weights visit_layer(struct walk *walk, uint32_t index)
{
    const struct model_config *config = &walk->checkpoint->config;
    uint32_t hidden = config->hidden_size, mlp = config->mlp_size;
    uint32_t query = config->query_heads * config->head_size;
    uint32_t kv = config->kv_heads * config->head_size;
    struct linear_layout qkv = {
        .kind = LINEAR_QKV,
        .modules = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
        .outputs = {query, kv, kv},
        .inputs = hidden,
        .has_bias = config->attention_bias,
    };
    struct linear_layout gate_up = {
        .kind = LINEAR_GATED,
        .modules = {"mlp.gate_proj", "mlp.up_proj"},
        .outputs = {mlp, mlp},
        .inputs = hidden,
        .has_bias = config->mlp_bias,
    };
    snprintf(walk->prefix, sizeof walk->prefix, "model.layers.%u.", index);
    struct layer_weights layer = {0};
    layer.attention.norm = visit_norm(walk, "input_layernorm");
    layer.attention.qkv = visit_linear(walk, qkv);
    layer.attention.output =
        visit_plain(walk, "self_attn.o_proj", hidden, query, config->attention_bias);
    layer.mlp.norm = visit_norm(walk, "post_attention_layernorm");
    layer.mlp.gate_up = visit_linear(walk, gate_up);
    layer.mlp.down = visit_plain(walk, "mlp.down_proj", hidden, mlp, config->mlp_bias);
    walk->prefix[0] = '\0';
    return layer;
}

/* A tied table may be stored under either name. */
static const char *embedding_module(const struct checkpoint *checkpoint)
{
    bool only_head = checkpoint->files && checkpoint->config.tied_head &&
                     !safetensors_has(checkpoint->files, EMBEDDING_MODULE ".weight") &&
                     safetensors_has(checkpoint->files, HEAD_MODULE ".weight");
    return only_head ? HEAD_MODULE : EMBEDDING_MODULE;
}

static bool visit_model(struct walk *walk, struct model_weights *weights)
{
    const struct model_config *config = &walk->checkpoint->config;
    uint32_t vocab = config->vocab_size, hidden = config->hidden_size;
    weights->embedding =
        visit_plain(walk, embedding_module(walk->checkpoint), vocab, hidden, false);
    for (uint32_t index = 0; index < config->layer_count; index++) {
        struct layer_weights layer = visit_layer(walk, index);
        if (weights->layers) weights->layers[index] = layer;
    }
    weights->final_norm = visit_norm(walk, "model.norm");
    weights->head = config->tied_head ? weights->embedding
                                      : visit_plain(walk, HEAD_MODULE, vocab, hidden, false);
    return !walk->failed;
}

static bool check_and_count(struct checkpoint *checkpoint, struct error *error)
{
    struct walk walk = {.checkpoint = checkpoint, .error = error};
    bool ok = visit_model(&walk, &(struct model_weights){0});
    checkpoint->parameter_count = walk.parameter_count;
    checkpoint->largest_tensor = walk.largest_tensor;
    return ok;
}

/* As transformers does, believes the files over a config that ties two different tables. */
static bool untie_different_tables(struct checkpoint *checkpoint, struct error *error)
{
    struct model_config *config = &checkpoint->config;
    const struct safetensors *files = checkpoint->files;
    if (!config->tied_head || !safetensors_has(files, EMBEDDING_MODULE ".weight") ||
        !safetensors_has(files, HEAD_MODULE ".weight"))
        return true;
    struct tensor table = {.rows = config->vocab_size, .columns = config->hidden_size};
    struct tensor head = table;
    if (!safetensors_find(files, EMBEDDING_MODULE ".weight", &table, error) ||
        !safetensors_find(files, HEAD_MODULE ".weight", &head, error))
        return false;
    config->tied_head = safetensors_equal(&table, &head);
    return true;
}

struct checkpoint checkpoint_from_config(const struct model_config *config)
{
    struct checkpoint checkpoint = {.config = *config};
    check_and_count(&checkpoint, NULL); /* with no files, nothing can be wrong */
    return checkpoint;
}

bool checkpoint_open(struct checkpoint *checkpoint, const char *folder, bool dummy_weights,
                     struct error *error)
{
    struct model_config config;
    if (!config_read(&config, folder, error)) return false;
    *checkpoint = checkpoint_from_config(&config);
    if (dummy_weights) return true;
    checkpoint->files = safetensors_open(folder, error);
    if (checkpoint->files && untie_different_tables(checkpoint, error) &&
        check_and_count(checkpoint, error))
        return true;
    checkpoint_close(checkpoint);
    return false;
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    safetensors_close(checkpoint->files);
    checkpoint->files = NULL;
}

bool checkpoint_pack(const struct checkpoint *checkpoint, struct backend *backend,
                     struct model_weights *weights, struct error *error)
{
    struct walk walk = {.checkpoint = checkpoint, .backend = backend, .error = error};
    if (!checkpoint->files) {
        walk.dummy =
            dummy_weights_create(checkpoint->config.hidden_size, checkpoint->largest_tensor);
        if (!walk.dummy) return FAIL_NO_MEMORY(error);
    }
    bool ok = visit_model(&walk, weights);
    dummy_weights_free(walk.dummy);
    return ok;
}
