#include "model/expert_tensors.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernels/dtype.h"

#define GATE_UP "mlp.experts.gate_up_proj"
#define DOWN "mlp.experts.down_proj"

enum { MOST_PARTS = 2, TRANSPOSE_TILE = 32 };

enum storage {
    SEPARATE,   /* mlp.experts.E.MODULE.weight: [outputs, inputs] */
    STACKED,    /* NAME: [experts, parts * outputs, inputs] */
    TRANSPOSED, /* NAME: [experts, inputs, outputs], and NAME_bias: [experts, outputs] */
    MXFP4,      /* NAME_blocks: [experts, outputs, groups, 16], NAME_scales, and NAME_bias */
};

/* One of the two products of every expert of a layer. Its parts are a backend's sources. */
struct product {
    enum linear_kind kind;
    const char *name;
    const char *modules[MOST_PARTS];
    uint32_t expert_count, outputs, inputs; /* outputs of one part */
    struct linear_source *sources;          /* [expert, part] */
};

static uint32_t source_count(const struct product *product)
{
    return product->expert_count * linear_source_count(product->kind);
}

static void count_sources(struct walk *walk, const struct product *product, enum storage storage)
{
    enum dummy_kind kind = storage == MXFP4 ? DUMMY_MXFP4 : DUMMY_MATRIX;
    for (uint32_t i = 0; i < source_count(product); i++) {
        struct linear_source *source = &product->sources[i];
        *source = walk_count_weight(walk, kind, product->outputs, product->inputs);
        if (storage != STACKED) source->bias = walk_count(walk, DUMMY_MATRIX, 1, product->outputs);
    }
}

static const void *slice(const struct product *product, struct stored_tensor stack, size_t index)
{
    return stack.data + index * (stack.bytes / source_count(product));
}

static void share_weights(const struct product *product, struct stored_tensor stack)
{
    for (uint32_t i = 0; stack.data && i < source_count(product); i++) {
        product->sources[i].weight.data = slice(product, stack, i);
        product->sources[i].weight.dtype = stack.dtype;
    }
}

static void find_biases(struct walk *walk, const struct product *product)
{
    struct tensor_shape shape = {.sizes = {product->expert_count, product->outputs}};
    struct stored_tensor stack = walk_find(walk, product->name, "_bias", shape);
    for (uint32_t i = 0; stack.data && i < source_count(product); i++) {
        product->sources[i].bias.data = slice(product, stack, i);
        product->sources[i].bias.dtype = stack.dtype;
    }
}

static void find_separate(struct walk *walk, const struct product *product)
{
    uint32_t parts = linear_source_count(product->kind);
    for (uint32_t i = 0; i < source_count(product); i++) {
        char module[MAX_NAME_BYTES / 4];
        snprintf(module, sizeof module, "mlp.experts.%u.%s", i / parts,
                 product->modules[i % parts]);
        product->sources[i] = walk_source(walk, module, product->outputs, product->inputs, false);
    }
}

static void find_stacked(struct walk *walk, const struct product *product)
{
    uint32_t outputs = linear_source_count(product->kind) * product->outputs;
    struct tensor_shape shape = {.sizes = {product->expert_count, outputs, product->inputs}};
    share_weights(product, walk_find(walk, product->name, "", shape));
}

static void find_mxfp4(struct walk *walk, const struct product *product)
{
    uint32_t experts = product->expert_count, groups = product->inputs / MXFP4_GROUP;
    struct tensor_shape blocks = {{experts, product->outputs, groups, MXFP4_GROUP / 2}, true};
    struct tensor_shape scales = {{experts, product->outputs, groups}, true};
    share_weights(product, walk_find(walk, product->name, "_blocks", blocks));
    struct stored_tensor stack = walk_find(walk, product->name, "_scales", scales);
    for (uint32_t i = 0; stack.data && i < source_count(product); i++)
        product->sources[i].weight.mxfp4_scales = slice(product, stack, i);
    find_biases(walk, product);
}

/* From [inputs, outputs] to [outputs, inputs] in bf16, by bands that stay in the cache. */
static void transpose(const void *from, enum sluice_dtype dtype, size_t inputs, size_t outputs,
                      uint16_t *to)
{
    for (size_t band = 0; band < inputs; band += TRANSPOSE_TILE)
        for (size_t output = 0; output < outputs; output++)
            for (size_t input = band; input < MIN(band + TRANSPOSE_TILE, inputs); input++)
                to[output * inputs + input] =
                    bf16_from_float(dtype_load(from, dtype, input * outputs + output));
}

/* Returns the copy that the sources point to, if one was made, for the caller to free. */
static void *find_transposed(struct walk *walk, const struct product *product)
{
    struct tensor_shape shape = {
        .sizes = {product->expert_count, product->inputs, product->outputs}};
    size_t bytes = tensor_shape_elements(&shape) * sizeof(uint16_t);
    walk->sizes.transposed_bytes = MAX(walk->sizes.transposed_bytes, bytes);
    struct stored_tensor stack = walk_find(walk, product->name, "", shape);
    find_biases(walk, product);
    if (!stack.data || !walk_is_packing(walk)) return NULL;

    uint16_t *copy = walk_allocate(walk, bytes, 1);
    if (!copy) return NULL;
    for (size_t i = 0; i < product->expert_count; i++)
        transpose(slice(product, stack, i), stack.dtype, product->inputs, product->outputs,
                  copy + i * product->inputs * product->outputs);
    safetensors_release(&stack);
    share_weights(product, (struct stored_tensor){(const char *)copy, bytes, SLUICE_BF16});
    return copy;
}

static const struct experts *walk_product(struct walk *walk, struct product product,
                                          enum storage storage)
{
    product.sources = walk_allocate(walk, source_count(&product), sizeof *product.sources);
    if (!product.sources) return NULL;
    if (storage == SEPARATE)
        find_separate(walk, &product);
    else
        count_sources(walk, &product, storage);
    if (storage == STACKED) find_stacked(walk, &product);
    if (storage == MXFP4) find_mxfp4(walk, &product);
    void *copy = storage == TRANSPOSED ? find_transposed(walk, &product) : NULL;

    const struct experts *experts = NULL;
    if (walk_is_packing(walk)) {
        experts = walk->backend->ops->load_experts(walk->backend, product.kind, product.sources);
        walk_finish(walk, product.name, experts);
    }
    free(copy);
    free(product.sources);
    return experts;
}

static enum storage storage_of(const struct walk *walk, const struct model_config *config)
{
    if (config->traits.interleaved_experts) return config->mxfp4_experts ? MXFP4 : TRANSPOSED;
    return walk_has(walk, GATE_UP) ? STACKED : SEPARATE;
}

void walk_experts(struct walk *walk, const struct model_config *config,
                  struct expert_weights *weights)
{
    uint32_t count = config->shape.experts.count, inner = config->shape.experts.mlp_size;
    uint32_t hidden = config->shape.hidden_size;
    bool interleaved = config->traits.interleaved_experts;
    /* A router is small, and its rounding would send tokens to other experts. */
    bool as_int8 = walk->as_int8;
    walk->as_int8 = false;
    weights->router =
        walk_linear(walk, interleaved ? "mlp.router" : "mlp.gate", count, hidden, interleaved);
    walk->as_int8 = as_int8;

    struct product gate_up = {
        .kind = interleaved ? LINEAR_INTERLEAVED : LINEAR_GATED,
        .name = GATE_UP,
        .modules = {"gate_proj", "up_proj"},
        .expert_count = count,
        .outputs = interleaved ? 2 * inner : inner,
        .inputs = hidden,
    };
    struct product down = {
        .kind = LINEAR_PLAIN,
        .name = DOWN,
        .modules = {"down_proj"},
        .expert_count = count,
        .outputs = hidden,
        .inputs = inner,
    };
    uint64_t bytes_before = walk->sizes.bytes;
    weights->gate_up = walk_product(walk, gate_up, storage_of(walk, config));
    weights->down = walk_product(walk, down, storage_of(walk, config));
    walk->sizes.expert_bytes += walk->sizes.bytes - bytes_before;
}
