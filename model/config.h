/* What config.json and generation_config.json say about a model. Whatever would change its
 * arithmetic and is not supported is refused by name. */
#pragma once

#include "model/family.h"
#include "model/rope.h"

enum { MAX_EOS_TOKENS = 64 };

struct model_config {
    struct backend_shape shape; /* but for its RoPE tables, which are computed from `rope` */
    struct rope rope[LAYER_KIND_COUNT];
    uint32_t context_length;

    struct family_traits traits;
    bool attention_bias, mlp_bias;
    bool tied_head; /* the embedding table is also the output layer */
    bool mxfp4_experts;
    bool layer_has_experts[MAX_LAYERS];

    uint32_t eos_tokens[MAX_EOS_TOKENS]; /* distinct, and below vocab_size */
    uint32_t eos_count;
    const char *const *stop_names; /* static; see `struct family` */
};

/* Reads FOLDER/config.json and, if it is there, generation_config.json. An error names the file. */
MUST_USE bool config_read(struct model_config *config, const char *folder, struct error *error);
