/* A layer's router and experts, in each of the ways that checkpoints store them. */
#pragma once

#include "model/config.h"
#include "model/tensor_walk.h"

/* Sets all of `weights` but the norm. The walk's prefix is the layer's. */
void walk_experts(struct walk *walk, const struct model_config *config,
                  struct expert_weights *weights);
