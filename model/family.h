/* The model families, as data over the one forward pass. docs/models.md shows how to add one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What a family's layers always have, beyond those of Llama. No key of config.json says so. */
struct family_traits {
    bool qkv_bias;         /* whatever `attention_bias` says */
    bool head_norms;       /* q_norm and k_norm */
    bool output_norms;     /* a norm after each sublayer as well as before it */
    bool gains_add_one;    /* a norm multiplies by 1 + weight */
    bool scales_embedding; /* by sqrt(hidden_size) */
    bool sinks;
    /* Experts as gpt-oss stores them: gates and ups alternate, they and the router have biases,
     * and their matrices are MXFP4 or transposed. */
    bool interleaved_experts;
};

enum { MAX_STOP_NAMES = 4 };

struct family {
    const char *model_type, *architecture;
    const char *text_model_type; /* set if the model to serve is described by `text_config` */
    struct family_traits traits;
    /* A JSON object: the keys that the family reads, beyond those that all do, each with the
     * default of its configuration class in transformers. Like transformers, it ignores others. */
    const char *defaults;
    const char *fixed; /* optional: settings that hold whatever config.json says */
    const char *stop_names[MAX_STOP_NAMES + 1]; /* tokens that end a reply; NULL ends the list */
};

/* The keys that every family reads, with the defaults that most share. */
extern const char COMMON_DEFAULTS[];

extern const struct family FAMILIES[]; /* ends with a NULL model_type */
