/* The settings that make one layer differ from another: windows and experts. */
#pragma once

#include "model/config.h"

/* Both need the model's sizes. `settings` is from settings_create(). */
MUST_USE bool config_read_windows(struct backend_shape *shape, const json_t *settings,
                                  struct error *error);
MUST_USE bool config_read_experts(struct model_config *config, const json_t *settings,
                                  struct error *error);
