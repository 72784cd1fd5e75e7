#include "model/model.h"

#include <stdlib.h>

struct model {
    struct backend *backend;
    struct model_weights weights;
    struct backend_shape shape;
    float frequencies[LAYER_KIND_COUNT][SLUICE_MAX_HEAD_SIZE / 2];
    struct layer_weights layers[];
};

static void forward(struct backend *backend, const void *context)
{
    const struct model *model = context;
    const struct backend_ops *ops = backend->ops;
    ops->embed(backend, model->weights.embedding);
    for (uint32_t index = 0; index < model->shape.layer_count; index++) {
        const struct layer_weights *layer = &model->layers[index];
        ops->project_qkv(backend, index, &layer->attention);
        ops->attend(backend, index, &layer->attention);
        ops->project_attention(backend, &layer->attention);
        if (layer->experts.router)
            ops->experts(backend, &layer->experts);
        else
            ops->mlp(backend, &layer->mlp);
    }
    ops->sample(backend, model->weights.final_norm, model->weights.head);
}

static struct backend *create_backend(struct model *model, const struct model_config *config,
                                      struct sluice_device *device,
                                      const struct backend_limits *limits)
{
    model->shape = config->shape;
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        const struct rope *rope = &config->rope[kind];
        rope_frequencies(rope, config->shape.head_size, model->frequencies[kind]);
        model->shape.rope[kind] = (struct rope_table){model->frequencies[kind], (float)rope->scale};
    }
    return device->ops->backend_create(device, &(struct backend_options){model->shape, *limits});
}

struct model *model_load(const struct checkpoint *checkpoint, struct sluice_device *device,
                         const struct backend_limits *limits, struct error *error)
{
    uint32_t layer_count = checkpoint->config.shape.layer_count;
    struct model *model = calloc(1, sizeof *model + layer_count * sizeof model->layers[0]);
    if (!model) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    model->weights.layers = model->layers;
    model->backend = create_backend(model, &checkpoint->config, device, limits);
    if (!model->backend)
        error_set(error, "cannot set up steps of %u tokens and %u sequences: %s", limits->max_rows,
                  limits->max_sequences, device->error.message);
    else if (checkpoint_pack(checkpoint, model->backend, &model->weights, error))
        return model;
    model_free(model);
    return NULL;
}

void model_free(struct model *model)
{
    if (model && model->backend) model->backend->ops->destroy(model->backend);
    free(model);
}

const struct backend *model_backend(const struct model *model)
{
    return model->backend;
}

const struct backend_shape *model_shape(const struct model *model)
{
    return &model->shape;
}

bool model_create_pool(struct model *model, uint32_t page_count, struct error *error)
{
    struct backend *backend = model->backend;
    return backend->ops->create_pool(backend, page_count) ||
           FAIL(error, "cannot create the KV cache: %s", backend->device->error.message);
}

bool model_submit(struct model *model, const struct step *step, struct error *error)
{
    struct backend *backend = model->backend;
    if (backend->ops->submit(backend, step, forward, model)) return true;
    *error = backend->device->error;
    return false;
}

const struct token_result *model_wait(struct model *model, struct error *error)
{
    const struct token_result *results = model->backend->ops->wait(model->backend);
    if (!results) *error = model->backend->device->error;
    return results;
}
