#pragma once

#include "kernels/backend.h"

struct backend *reference_backend_create(struct sluice_device *device,
                                         const struct backend_options *options);
