/* A small model of seeded weights, straight on a backend. */
#pragma once

#include "tests/kernels/backend_rig.h"

enum { TOY_LAYERS = 3, TOY_EXPERTS = 40 };

struct toy_spec {
    /* Its scales, epsilon and RoPE are filled in. With both kinds of MLP, layer 0 is the dense one.
     */
    struct backend_shape shape;
    enum sluice_dtype dtype;
    bool has_biases, is_tied, has_head_norms, has_output_norms, has_sinks;
    bool is_interleaved, is_mxfp4; /* of the experts */
    bool as_int8;                  /* all but what routing rests on; the reference ignores it */
};

struct toy_layer {
    struct attention_weights attention;
    struct mlp_weights mlp;
    struct expert_weights experts;
};

struct toy {
    struct backend_rig *rig; /* close it when done */
    const struct toy_spec *spec;
    const struct linear *table, *head;
    const struct vector *norm;
    struct toy_layer layers[TOY_LAYERS];
    struct dice dice;
};

/* The same spec gives the same weights on every device. */
void toy_open(struct toy *toy, struct sluice_device *device, const struct toy_spec *spec);
forward_pass toy_forward;
