/* A model's configuration and tensors: their names and shapes, and their way into a backend. */
#pragma once

#include "model/config.h"
#include "model/tensor_walk.h"

struct checkpoint {
    struct model_config config;
    struct safetensors *files; /* NULL for dummy weights */
    bool as_int8;
    struct weight_sizes sizes;
    bool shows_progress; /* of checkpoint_pack(), on standard error */
};

struct layer_weights {
    struct attention_weights attention;
    struct mlp_weights mlp;
    struct expert_weights experts; /* in place of `mlp`, if it has a router */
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
MUST_USE bool checkpoint_from_config(struct checkpoint *checkpoint,
                                     const struct model_config *config, struct error *error);
/* Makes checkpoint_pack() round the matrices to int8, but for routers and MXFP4, and counts `sizes`
 * again. Fails unless `device` is the CPU. */
MUST_USE bool checkpoint_quantize(struct checkpoint *checkpoint, const struct sluice_device *device,
                                  struct error *error);
void checkpoint_close(struct checkpoint *checkpoint);

/* The host memory that checkpoint_pack() needs while it runs, beside the backend's. */
uint64_t checkpoint_staging_bytes(const struct checkpoint *checkpoint);

/* Packs every tensor. The backend owns the results. */
MUST_USE bool checkpoint_pack(const struct checkpoint *checkpoint, struct backend *backend,
                              struct model_weights *weights, struct error *error);
