/* What a backend must know of a model before it sees the weights, and how its layers share pages.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

enum {
    /* Widths are multiples of this, but for the vocabulary and the experts, which have any count.
     */
    BACKEND_WIDTH_UNIT = 8,
    MAX_LAYERS = 1024,
    MAX_EXPERTS = 1024,
    MAX_EXPERTS_PER_TOKEN = 16,
};

enum layer_kind { LAYER_FULL, LAYER_WINDOW, LAYER_KIND_COUNT };

/* Dimensions i and i + head_size / 2 turn together, by the angle position * frequencies[i], a
 * product of two floats. The cosine and the sine are both multiplied by `scale`. */
struct rope_table {
    const float *frequencies; /* [head_size / 2], copied */
    float scale;
};

enum gate_function {
    GATE_SILU,           /* g * sigmoid(g) * u */
    GATE_GELU_TANH,      /* g * (1 + tanh(sqrt(2 / pi) * (g + 0.044715 g^3))) / 2 * u */
    GATE_CLAMPED_SWIGLU, /* g = min(g, limit), u = clamp(u, +-limit); g * sigmoid(1.702 g) * (u + 1)
                          */
};

/* Joins an MLP's gate g and up projection u. NaN in either gives NaN. */
struct gating {
    enum gate_function function;
    float limit;
};

/* A row goes to the `per_token` experts with the highest router logits, the lower id first among
 * equals. Their outputs are summed in that order, weighed by a softmax over the chosen logits or,
 * with `softmax_over_all`, over all of them. Logits that are not finite make the row NaN. */
struct expert_shape {
    uint32_t count; /* 0 if no layer has experts */
    uint32_t per_token;
    uint32_t mlp_size;
    bool softmax_over_all;
};

struct backend_shape {
    uint32_t layer_count, vocab_size;
    uint32_t hidden_size;
    uint32_t mlp_size; /* of dense layers; 0 if there are none */
    uint32_t query_heads, kv_heads, head_size;
    float norm_epsilon;
    float embedding_scale;
    float attention_scale;
    float attention_softcap, logit_softcap; /* cap * tanh(x / cap); 0 for none */
    struct gating gating;
    struct expert_shape experts;

    uint32_t window; /* keys that a query of a window layer sees, its own included */
    struct rope_table rope[LAYER_KIND_COUNT]; /* unused for a kind that no layer has */
    uint8_t layer_kinds[MAX_LAYERS];          /* enum layer_kind */
    /* For a GPU alone: full layers keep K and V as E4M3, with no scale. Window layers stay bf16. */
    bool has_fp8_cache;
};

/* All pages of the pool are alike, so that no memory is set aside for a kind of layer. A page holds
 * SLUICE_PAGE_TOKENS positions of `layers_per_page` layers, and a sequence has a block table for
 * each such set of layers. The full layers are one set, which comes first, so they waste nothing;
 * the last set of window layers may be short. Two layers of fp8 count as one, and take a half of
 * its room each. */
struct kv_layout {
    uint32_t layers_per_page;
    uint32_t table_count;
    uint32_t full_table_count; /* 0 or 1 */
    uint32_t window;           /* of the other tables */
};

struct kv_place {
    uint32_t table;
    uint32_t layer_in_page;
    bool is_fp8, is_second_half;
};

static inline uint32_t count_layers(const struct backend_shape *shape, enum layer_kind kind,
                                    uint32_t before_layer)
{
    uint32_t count = 0;
    for (uint32_t layer = 0; layer < before_layer; layer++)
        count += shape->layer_kinds[layer] == kind;
    return count;
}

static inline bool has_layers(const struct backend_shape *shape, enum layer_kind kind)
{
    return count_layers(shape, kind, shape->layer_count) > 0;
}

static inline struct kv_layout kv_layout_of(const struct backend_shape *shape)
{
    uint32_t full = count_layers(shape, LAYER_FULL, shape->layer_count);
    uint32_t windowed = shape->layer_count - full;
    uint32_t full_room = shape->has_fp8_cache ? DIVIDE_UP(full, 2) : full;
    uint32_t per_page = full ? full_room : MAX(windowed, 1);
    struct kv_layout layout = {per_page, (full > 0) + DIVIDE_UP(windowed, per_page), full > 0,
                               shape->window};
    return layout;
}

static inline struct kv_place kv_place_of(const struct backend_shape *shape, uint32_t layer)
{
    struct kv_layout layout = kv_layout_of(shape);
    enum layer_kind kind = (enum layer_kind)shape->layer_kinds[layer];
    uint32_t rank = count_layers(shape, kind, layer);
    uint32_t first_table = kind == LAYER_FULL ? 0 : layout.full_table_count;
    bool is_fp8 = shape->has_fp8_cache && kind == LAYER_FULL;
    uint32_t room = is_fp8 ? rank / 2 : rank;
    struct kv_place place = {first_table + room / layout.layers_per_page,
                             room % layout.layers_per_page, is_fp8, is_fp8 && rank % 2 == 1};
    return place;
}
