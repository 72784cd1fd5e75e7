/* What config.json and generation_config.json say about a model. Whatever would change its
 * arithmetic and is not supported is refused by name. */
#pragma once

#include "model/rope.h"

enum { MAX_EOS_TOKENS = 64 };

struct model_config {
    uint32_t layer_count, vocab_size;
    uint32_t hidden_size, mlp_size;
    uint32_t query_heads, kv_heads, head_size;
    uint32_t context_length;
    double norm_epsilon;
    struct rope rope;
    bool attention_bias, mlp_bias;
    bool tied_head;                      /* the embedding table is also the output layer */
    uint32_t eos_tokens[MAX_EOS_TOKENS]; /* distinct, and below vocab_size */
    uint32_t eos_count;
};

/* Reads FOLDER/config.json and, if it is there, generation_config.json. An error names the file. */
MUST_USE bool config_read(struct model_config *config, const char *folder, struct error *error);
