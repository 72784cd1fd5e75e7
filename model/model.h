/* A model's weights on a device, and its forward pass. One thread at a time may use it. */
#pragma once

#include "model/checkpoint.h"

struct model;

/* The device must outlive the model; the checkpoint need not. */
struct model *model_load(const struct checkpoint *checkpoint, struct sluice_device *device,
                         const struct backend_limits *limits, struct error *error);
void model_free(struct model *model);

const struct backend *model_backend(const struct model *model);
const struct backend_shape *model_shape(const struct model *model);

/* The backend's calls of the same names: see kernels/backend.h. */
MUST_USE bool model_create_pool(struct model *model, uint32_t page_count, struct error *error);
MUST_USE bool model_submit(struct model *model, const struct step *step, struct error *error);
const struct token_result *model_wait(struct model *model, struct error *error);
