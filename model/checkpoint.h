/* A model's configuration and tensors: their names and shapes, and their way into a backend. */
#pragma once

#include "kernels/backend.h"
#include "model/config.h"

struct checkpoint {
    struct model_config config;
    struct safetensors *files; /* NULL for dummy weights */
    uint64_t parameter_count;
    size_t largest_tensor; /* in elements */
};

struct layer_weights {
    struct attention_weights attention;
    struct mlp_weights mlp;
};

struct model_weights {
    const struct linear *embedding, *head;
    const struct vector *final_norm;
    struct layer_weights *layers; /* [layer_count], the caller's */
};

/* Checks the name, shape and type of every tensor, and packs none. On failure nothing is held. */
MUST_USE bool checkpoint_open(struct checkpoint *checkpoint, const char *folder, bool dummy_weights,
                              struct error *error);
/* A checkpoint of dummy weights. */
struct checkpoint checkpoint_from_config(const struct model_config *config);
void checkpoint_close(struct checkpoint *checkpoint);

/* Packs every tensor. The backend owns the results. */
MUST_USE bool checkpoint_pack(const struct checkpoint *checkpoint, struct backend *backend,
                              struct model_weights *weights, struct error *error);
