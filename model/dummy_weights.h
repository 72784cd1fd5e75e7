/* Seeded random weights, the same in every run, scaled so that activations stay of order one.
 * Every tensor is a view of one buffer, so a large model costs little more than its largest one. */
#pragma once

#include "kernels/backend.h"

struct dummy_weights;

enum dummy_kind { DUMMY_MATRIX, DUMMY_GAINS, DUMMY_MXFP4, DUMMY_KIND_COUNT };

/* No tensor of a kind may have more than its `most_elements`. Returns NULL if memory ran out. */
struct dummy_weights *dummy_weights_create(uint32_t hidden_size,
                                           const size_t most_elements[DUMMY_KIND_COUNT]);
void dummy_weights_free(struct dummy_weights *weights);

struct tensor dummy_weights_next(struct dummy_weights *weights, enum dummy_kind kind, uint32_t rows,
                                 uint32_t columns);
