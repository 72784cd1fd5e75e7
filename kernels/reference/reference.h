/* The plain double-precision version of every operation: the oracle for the other devices. It
 * never serves requests. */
#pragma once

#include "kernels/device.h"

struct sluice_device *reference_device_open(struct error *error);
