#include "tests/kernels/toy_model.h"

#include <stdlib.h>

#include "base/check.h"
#include "kernels/dtype.h"

enum { PAGES = 96 * RIG_TABLES, MOST_SOURCES = 2 * TOY_EXPERTS };

/* Rounding can tip a close choice of experts, and then a row cannot be compared. So routing rests
 * on the first few dimensions of the residual stream alone, which hold small whole numbers from
 * the embedding and which no sublayer writes to. Logits then differ clearly, or tie exactly. */
enum { ROUTING_WIDTH = 8 };

struct matrix {
    enum linear_kind kind;
    uint32_t outputs[3], inputs;
    bool has_biases, is_mxfp4;
    bool spares_routing; /* its first outputs are zero */
};

void toy_forward(struct backend *backend, const void *model)
{
    const struct toy *toy = model;
    backend->ops->embed(backend, toy->table);
    for (uint32_t i = 0; i < toy->spec->shape.layer_count; i++) {
        const struct toy_layer *layer = &toy->layers[i];
        backend->ops->project_qkv(backend, i, &layer->attention);
        backend->ops->attend(backend, i, &layer->attention);
        backend->ops->project_attention(backend, &layer->attention);
        if (layer->experts.router)
            backend->ops->experts(backend, &layer->experts);
        else
            backend->ops->mlp(backend, &layer->mlp);
    }
    backend->ops->sample(backend, toy->norm, toy->head);
}

/* Memory at an odd address, as a tensor in a file may have. */
static uint8_t *allocate_odd(size_t bytes)
{
    uint8_t *memory = malloc(bytes + 1);
    CHECK(memory);
    return memory + 1;
}

static void free_tensor(const struct tensor *tensor)
{
    if (tensor->data) free((char *)tensor->data - 1);
    if (tensor->mxfp4_scales) free((char *)tensor->mxfp4_scales - 1);
}

static void set_element(const struct tensor *tensor, size_t row, size_t column, float value)
{
    union {
        float fp32;
        uint16_t half;
    } element;
    size_t bytes = dtype_bytes(tensor->dtype);
    dtype_store(&element, tensor->dtype, 0, value);
    memcpy((char *)tensor->data + (row * tensor->columns + column) * bytes, &element, bytes);
}

static struct tensor random_tensor(struct toy *toy, uint32_t rows, uint32_t columns, float middle,
                                   float spread)
{
    enum sluice_dtype dtype = toy->spec->dtype;
    struct tensor tensor = {allocate_odd((size_t)rows * columns * dtype_bytes(dtype)), dtype, rows,
                            columns, NULL};
    for (size_t i = 0; i < (size_t)rows * columns; i++)
        set_element(&tensor, 0, i, middle + dice_float(&toy->dice, spread));
    return tensor;
}

/* Codes have a mean square of about 8. A few groups have the smallest scale there is. */
static struct tensor random_mxfp4(struct toy *toy, uint32_t rows, uint32_t columns)
{
    size_t count = (size_t)rows * columns;
    uint8_t *codes = allocate_odd(count / 2), *scales = allocate_odd(count / MXFP4_GROUP);
    uint32_t scale = 127 - (uint32_t)lroundf(log2f(8 * (float)columns) / 2);
    for (size_t i = 0; i < count / 2; i++)
        codes[i] = (uint8_t)dice_between(&toy->dice, 0, UINT8_MAX);
    for (size_t i = 0; i < count / MXFP4_GROUP; i++)
        scales[i] =
            dice_one_in(&toy->dice, 30) ? 0 : dice_between(&toy->dice, scale - 2, scale + 1);
    return (struct tensor){codes, SLUICE_BF16, rows, columns, scales};
}

static void zero_front(const struct tensor *tensor, size_t count)
{
    size_t bytes = tensor->mxfp4_scales ? count / 2 : count * dtype_bytes(tensor->dtype);
    if (tensor->data) memset((void *)tensor->data, 0, bytes);
}

/* Weights are scaled to keep the size of their input. */
static uint32_t make_sources(struct toy *toy, struct matrix matrix, struct linear_source *sources)
{
    uint32_t count = linear_source_count(matrix.kind), inputs = matrix.inputs;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t outputs = matrix.outputs[i];
        sources[i] = (struct linear_source){
            .weight = matrix.is_mxfp4
                          ? random_mxfp4(toy, outputs, inputs)
                          : random_tensor(toy, outputs, inputs, 0, sqrtf(3.0f / inputs)),
            .as_int8 = toy->spec->as_int8};
        if (matrix.has_biases) sources[i].bias = random_tensor(toy, 1, outputs, 0, 0.5f);
    }
    if (matrix.spares_routing && toy->spec->shape.experts.count > 0) {
        zero_front(&sources[0].weight, ROUTING_WIDTH * inputs);
        zero_front(&sources[0].bias, ROUTING_WIDTH);
    }
    return count;
}

static void free_sources(const struct linear_source *sources, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        free_tensor(&sources[i].weight);
        free_tensor(&sources[i].bias);
    }
}

static const struct linear *load_and_free(struct toy *toy, enum linear_kind kind,
                                          const struct linear_source *sources)
{
    const struct linear *linear = rig_load_linear(toy->rig, kind, sources);
    free_sources(sources, linear_source_count(kind));
    return linear;
}

static const struct linear *random_linear(struct toy *toy, struct matrix matrix)
{
    struct linear_source sources[3];
    make_sources(toy, matrix, sources);
    return load_and_free(toy, matrix.kind, sources);
}

static const struct experts *random_experts(struct toy *toy, struct matrix matrix)
{
    struct linear_source sources[MOST_SOURCES] = {0};
    uint32_t count = 0;
    matrix.is_mxfp4 = toy->spec->is_mxfp4;
    for (uint32_t i = 0; i < toy->spec->shape.experts.count; i++)
        count += make_sources(toy, matrix, sources + count);
    const struct experts *experts = rig_load_experts(toy->rig, matrix.kind, sources);
    free_sources(sources, count);
    return experts;
}

/* Gains of 1 for the routing dimensions. */
static const struct vector *random_vector(struct toy *toy, uint32_t width, float spread)
{
    struct tensor values = random_tensor(toy, 1, width, 1, spread);
    for (uint32_t i = 0; width == toy->spec->shape.hidden_size && i < ROUTING_WIDTH; i++)
        set_element(&values, 0, i, 1);
    const struct vector *vector = rig_load_vector(toy->rig, &values);
    free_tensor(&values);
    return vector;
}

static const struct vector *random_norm(struct toy *toy, uint32_t width, bool is_present)
{
    return is_present ? random_vector(toy, width, 0.5f) : NULL;
}

/* The routing dimensions hold 0 or a power of two of either sign, so any rounding of the normed
 * row changes them all by one factor. */
static const struct linear *random_table(struct toy *toy)
{
    const struct backend_shape *shape = &toy->spec->shape;
    struct linear_source table;
    make_sources(toy, (struct matrix){.outputs = {shape->vocab_size}, shape->hidden_size}, &table);
    table.as_int8 &= shape->experts.count == 0;
    for (uint32_t i = 0; shape->experts.count > 0 && i < shape->vocab_size * ROUTING_WIDTH; i++)
        set_element(&table.weight, i / ROUTING_WIDTH, i % ROUTING_WIDTH,
                    ((float)dice_between(&toy->dice, 0, 4) - 2) / 4);
    return load_and_free(toy, LINEAR_PLAIN, &table);
}

/* The biases break ties, and are too small to close a gap. The first two experts always tie. */
static const struct linear *random_router(struct toy *toy)
{
    const struct backend_shape *shape = &toy->spec->shape;
    struct linear_source router = {
        .weight = random_tensor(toy, shape->experts.count, shape->hidden_size, 0, 0),
        .bias = random_tensor(toy, 1, shape->experts.count, 0, 0)};
    for (uint32_t expert = 0; expert < shape->experts.count; expert++) {
        struct dice dice = {MAX(expert, 1), 0};
        set_element(&router.bias, 0, expert, (float)dice.seed / 1024);
        for (uint32_t i = 0; i < ROUTING_WIDTH; i++)
            set_element(&router.weight, expert, i, (float)dice_between(&dice, 0, 2) - 1);
    }
    return load_and_free(toy, LINEAR_PLAIN, &router);
}

static struct matrix output_matrix(const struct toy *toy, uint32_t inputs)
{
    return (struct matrix){LINEAR_PLAIN,
                           {toy->spec->shape.hidden_size},
                           inputs,
                           toy->spec->has_biases,
                           .spares_routing = true};
}

static struct matrix gated_matrix(const struct toy *toy, uint32_t width, bool is_interleaved)
{
    return (struct matrix){is_interleaved ? LINEAR_INTERLEAVED : LINEAR_GATED,
                           {is_interleaved ? 2 * width : width, width},
                           toy->spec->shape.hidden_size,
                           .has_biases = toy->spec->has_biases};
}

static void load_attention(struct toy *toy, struct attention_weights *weights)
{
    const struct toy_spec *spec = toy->spec;
    uint32_t hidden = spec->shape.hidden_size, head_size = spec->shape.head_size;
    uint32_t queries = spec->shape.query_heads * head_size, keys = spec->shape.kv_heads * head_size;
    weights->norm = random_norm(toy, hidden, true);
    weights->qkv = random_linear(
        toy,
        (struct matrix){LINEAR_QKV, {queries, keys, keys}, hidden, .has_biases = spec->has_biases});
    weights->query_norm = random_norm(toy, head_size, spec->has_head_norms);
    weights->key_norm = random_norm(toy, head_size, spec->has_head_norms);
    if (spec->has_sinks) weights->sinks = random_vector(toy, spec->shape.query_heads, 3);
    weights->output = random_linear(toy, output_matrix(toy, queries));
    weights->output_norm = random_norm(toy, hidden, spec->has_output_norms);
}

static void load_mlp(struct toy *toy, struct mlp_weights *weights)
{
    const struct backend_shape *shape = &toy->spec->shape;
    weights->norm = random_norm(toy, shape->hidden_size, true);
    weights->gate_up = random_linear(toy, gated_matrix(toy, shape->mlp_size, false));
    weights->down = random_linear(toy, output_matrix(toy, shape->mlp_size));
    weights->output_norm = random_norm(toy, shape->hidden_size, toy->spec->has_output_norms);
}

static void load_experts(struct toy *toy, struct expert_weights *weights)
{
    uint32_t width = toy->spec->shape.experts.mlp_size;
    weights->norm = random_norm(toy, toy->spec->shape.hidden_size, true);
    weights->router = random_router(toy);
    weights->gate_up = random_experts(toy, gated_matrix(toy, width, toy->spec->is_interleaved));
    weights->down = random_experts(toy, output_matrix(toy, width));
}

static struct backend_rig *open_rig(struct sluice_device *device, struct backend_shape shape)
{
    float frequencies[LAYER_KIND_COUNT][SLUICE_MAX_HEAD_SIZE / 2];
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        for (uint32_t i = 0; i < shape.head_size / 2; i++)
            frequencies[kind][i] = powf(kind ? 10 : 100, -2 * (float)i / (float)shape.head_size);
        shape.rope[kind] = (struct rope_table){frequencies[kind], kind ? 0.75f : 1.125f};
    }
    shape.norm_epsilon = 2e-3f; /* large enough to show */
    shape.embedding_scale = 2;
    shape.attention_scale = 0.75f / sqrtf((float)shape.head_size);
    return backend_rig_open(device, &shape);
}

void toy_open(struct toy *toy, struct sluice_device *device, const struct toy_spec *spec)
{
    const struct backend_shape *shape = &spec->shape;
    CHECK(shape->layer_count <= TOY_LAYERS && shape->experts.count <= TOY_EXPERTS);
    *toy = (struct toy){open_rig(device, *shape), spec, .dice = {shape->vocab_size, 0}};
    toy->table = random_table(toy);
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        load_attention(toy, &toy->layers[i].attention);
        if (shape->experts.count == 0 || (shape->mlp_size > 0 && i == 0))
            load_mlp(toy, &toy->layers[i].mlp);
        else
            load_experts(toy, &toy->layers[i].experts);
    }
    toy->norm = random_norm(toy, shape->hidden_size, true);
    struct matrix head = {.outputs = {shape->vocab_size}, shape->hidden_size};
    toy->head = spec->is_tied ? toy->table : random_linear(toy, head);
    rig_create_pool(toy->rig, PAGES);
}
