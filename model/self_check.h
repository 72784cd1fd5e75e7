#pragma once

#include "kernels/device.h"
#include "model/config.h"

/* Runs a tiny seeded model with the head size and the operations of `real` on the device and on
 * the reference, through a prefill and some decode steps, and fails unless their logprobs agree.
 * If `real` has an fp8 cache, the device runs a second time, with one. */
MUST_USE bool self_check(struct sluice_device *device, const struct model_config *real,
                         struct error *error);
