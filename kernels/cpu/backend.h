#pragma once

#include "kernels/backend.h"

struct backend *cpu_backend_create(struct sluice_device *device,
                                   const struct backend_options *options);
