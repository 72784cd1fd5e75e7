/* Weights into the layout of `struct linear`. */
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/device.h"

/* The sizes of the packed form, with no memory yet. Weights that are neither int8 nor MXFP4 take
 * `plain_format`, which is WEIGHTS_BF16 or WEIGHTS_INT16. */
struct linear linear_measure(enum weight_format plain_format, enum linear_kind kind,
                             const struct linear_source *sources);
/* Of the weights and the biases; a multiple of 64. */
size_t linear_bytes(const struct linear *linear);
/* Fills `memory`, of linear_bytes(), and points `linear` at it. */
void linear_pack(const struct cpu_device *device, struct linear *linear, void *memory,
                 enum linear_kind kind, const struct linear_source *sources);

/* The weights of one output of a plain linear that is not MXFP4, padded to whole blocks. */
void linear_unpack_row(const struct linear *linear, uint32_t output, float *values);
