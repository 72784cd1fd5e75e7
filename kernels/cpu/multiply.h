#pragma once

#include "kernels/cpu/device.h"

/* Shares products with linears of one shape, such as a layer's experts, among the threads. */
void cpu_multiply(const struct cpu_device *device, const struct product *products, uint32_t count);
