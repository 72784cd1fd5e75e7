/* kernels/backend.h on a GPU. docs/gpu.md describes a step. */
#pragma once

#include "kernels/backend.h"

BEGIN_C

struct backend *cuda_backend_create(struct sluice_device *device,
                                    const struct backend_options *options);

END_C
