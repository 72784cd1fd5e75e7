/* Seeded random weights, the same in every run, scaled so that activations stay of order one.
 * Every tensor is a view of one buffer, so a large model costs little more than its largest one. */
#pragma once

#include "kernels/backend.h"

struct dummy_weights;

/* No tensor may have more than `most_elements`. Returns NULL if memory ran out. */
struct dummy_weights *dummy_weights_create(uint32_t hidden_size, size_t most_elements);
void dummy_weights_free(struct dummy_weights *weights);

/* The caller sets the tensor's rows and columns. These set its type and its data. */
void dummy_weights_next(struct dummy_weights *weights, struct tensor *tensor);
void dummy_weights_next_gain(struct dummy_weights *weights, struct tensor *tensor);
