#pragma once

#include "kernels/device.h"

/* Runs a tiny seeded model with heads of `head_size` on the device and on the reference, through a
 * prefill and a decode step, and fails unless their logprobs agree. */
MUST_USE bool self_check(struct sluice_device *device, uint32_t head_size, struct error *error);
