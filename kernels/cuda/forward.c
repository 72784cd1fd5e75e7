#include "kernels/cuda/forward.h"

#include <stdlib.h>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/embed.h"
#include "kernels/cuda/expert_product.h"
#include "kernels/cuda/fp8_pages.h"
#include "kernels/cuda/sampler.h"

/* With more rows than this a product is bound by arithmetic, so a larger group gains nothing. */
enum { MOST_GROUP_OUTPUTS = 256 };

static struct forward *forward_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct forward, base);
}

static size_t logit_bytes(const struct forward *forward)
{
    return (size_t)forward->group_size * padded_outputs(forward->shape.vocab_size) * sizeof(float);
}

/* Zeroed, since rows of padding and the trial products read what nothing has written. */
static void *reserve(struct arena *arena, size_t bytes)
{
    void *memory = arena_alloc(arena, bytes);
    if (memory) gpu_fill(arena->device->gpu, memory, 0, bytes);
    return memory;
}

static bool reserve_routing(struct forward *forward, struct arena *arena)
{
    struct expert_shape shape = forward->shape.experts;
    size_t rows = forward->limits.max_rows;
    struct routing *routing = &forward->routing;
    if (shape.count == 0) return true;
    *routing = (struct routing){shape, .list_capacity = rows};
    routing->list_lengths = reserve(arena, shape.count * sizeof(uint32_t));
    routing->lists = reserve(arena, shape.count * rows * sizeof(uint32_t));
    routing->shares = reserve(arena, rows * shape.per_token * sizeof(float));
    return routing->list_lengths && routing->lists && routing->shares;
}

static bool reserve_fp8_staging(struct forward *forward, struct arena *arena)
{
    struct sluice_device *device = forward->base.device;
    if (!forward->shape.has_fp8_cache) return true;
    if (forward->shape.head_size % FP8_HEAD_UNIT)
        return FAIL(&device->error,
                    "an fp8 cache needs a head size that is a multiple of %d, not %u",
                    FP8_HEAD_UNIT, forward->shape.head_size);
    size_t rows = forward->limits.max_rows, slot_bytes = rows * sizeof(uint32_t);
    forward->staged_pages = (struct sluice_pages){
        arena_alloc(arena, DIVIDE_UP(rows, SLUICE_PAGE_TOKENS) * forward->layer_page_bytes),
        forward->layer_page_bytes};
    forward->staged_slots = arena_alloc(arena, slot_bytes);
    if (!forward->staged_pages.data || !forward->staged_slots) return false;
    uint32_t *slots = malloc(slot_bytes);
    if (!slots) return FAIL_NO_MEMORY(&device->error);
    for (uint32_t row = 0; row < rows; row++)
        slots[row] = row;
    bool ok = device->ops->upload(device, forward->staged_slots, slots, slot_bytes);
    free(slots);
    return ok;
}

bool forward_reserve(struct forward *forward, struct arena *arena)
{
    const struct backend_shape *shape = &forward->shape;
    size_t rows = forward->limits.max_rows, hidden = shape->hidden_size;
    size_t queries = shape->query_heads * shape->head_size;
    size_t qkv = padded_outputs((shape->query_heads + 2 * shape->kv_heads) * shape->head_size);
    size_t most_inputs = MAX(hidden, MAX(queries, shape->mlp_size));
    size_t most_outputs = MAX(hidden, MAX(qkv, 2 * shape->mlp_size));
    size_t choices = shape->experts.per_token;
    most_inputs = MAX(most_inputs, choices * shape->experts.mlp_size);
    most_outputs = MAX(most_outputs, MAX(padded_outputs(shape->experts.count), choices * hidden));
    forward->group_size = MIN(rows, MOST_GROUP_OUTPUTS);
    size_t sampling_bytes =
        logit_bytes(forward) + sampler_scratch_bytes(shape->vocab_size, forward->group_size);

    forward->residual = reserve(arena, rows * hidden * sizeof(float));
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        forward->turns[kind] = reserve(arena, rows * shape->head_size * sizeof(float));
        if (!forward->turns[kind]) return false;
    }
    forward->normed = reserve(arena, rows * hidden * sizeof(uint16_t));
    forward->queries = reserve(arena, rows * queries * sizeof(uint16_t));
    forward->inner = reserve(arena, rows * most_inputs * sizeof(uint16_t));
    forward->scratch = reserve(arena, MAX(rows * most_outputs * sizeof(float), sampling_bytes));
    return forward->residual && forward->normed && forward->queries && forward->inner &&
           forward->scratch && reserve_routing(forward, arena) &&
           reserve_fp8_staging(forward, arena);
}

static struct product product_of_inner(const struct forward *forward, const struct linear *linear,
                                       const struct vector *output_norm)
{
    return (struct product){
        .linear = *linear,
        .rows = forward->step.row_count,
        .input = forward->inner,
        .scratch = forward->scratch,
        .epilogue = {EPILOGUE_ADD, .sums = forward->residual, .gain = vector_values(output_norm),
                     .epsilon = forward->shape.norm_epsilon},
    };
}

static struct product product_of_norm(const struct forward *forward, const struct vector *norm,
                                      const struct linear *linear, struct epilogue epilogue)
{
    return (struct product){
        .linear = *linear,
        .rows = forward->step.row_count,
        .norm = {forward->residual, .gain = vector_values(norm),
                 .epsilon = forward->shape.norm_epsilon},
        .input = forward->normed,
        .scratch = forward->scratch,
        .epilogue = epilogue,
    };
}

bool forward_prepare(struct forward *forward, enum linear_kind kind, const struct linear *linear)
{
    bool is_head = kind == LINEAR_PLAIN && linear->outputs != forward->shape.hidden_size &&
                   linear->outputs != forward->shape.experts.count;
    struct product product = product_of_inner(forward, linear, NULL);
    product.rows = is_head ? forward->group_size : forward->limits.max_rows;
    return product_prepare(forward->matmul, &product, &forward->device->base.error);
}

static struct sluice_pages layer_pages(const struct forward *forward, struct kv_place place)
{
    size_t offset = place.layer_in_page * forward->layer_bytes +
                    (place.is_second_half ? forward->layer_page_bytes / 2 : 0);
    return (struct sluice_pages){forward->pool + offset, forward->layer_page_bytes};
}

void forward_embed(struct backend *backend, const struct linear *table)
{
    struct forward *forward = forward_of(backend);
    struct embedding embedding = {
        .step = forward->step,
        .slots = forward->slots,
        .table = *table,
        .scale = forward->shape.embedding_scale,
        .head_size = forward->shape.head_size,
        .residual = forward->residual,
    };
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        embedding.rope[kind] = forward->shape.rope[kind];
        embedding.turns[kind] = forward->turns[kind];
    }
    embed_launch(forward->device, &embedding);
}

/* Has the product write to the staged pages, and narrows from there to where it would have. */
static void launch_into_fp8(struct forward *forward, struct product product)
{
    struct epilogue *epilogue = &product.epilogue;
    struct fp8_write write = {forward->staged_pages, epilogue->pages,    epilogue->cache_slots,
                              product.rows,          epilogue->kv_heads, epilogue->head_size};
    epilogue->pages = forward->staged_pages;
    epilogue->cache_slots = forward->staged_slots;
    product_launch(forward->device, forward->matmul, &product);
    fp8_write_launch(forward->device, &write);
}

void forward_project_qkv(struct backend *backend, uint32_t layer,
                         const struct attention_weights *weights)
{
    struct forward *forward = forward_of(backend);
    struct kv_place place = kv_place_of(&forward->shape, layer);
    struct epilogue epilogue = {
        .kind = EPILOGUE_QKV,
        .activations = forward->queries,
        .gain = vector_values(weights->query_norm),
        .key_gain = vector_values(weights->key_norm),
        .epsilon = forward->shape.norm_epsilon,
        .cache_slots = forward->step.cache_slots + (size_t)place.table * forward->step.row_count,
        .turns = forward->turns[forward->shape.layer_kinds[layer]],
        .pages = layer_pages(forward, place),
        .query_heads = forward->shape.query_heads,
        .kv_heads = forward->shape.kv_heads,
        .head_size = forward->shape.head_size,
    };
    struct product product = product_of_norm(forward, weights->norm, weights->qkv, epilogue);
    if (place.is_fp8)
        launch_into_fp8(forward, product);
    else
        product_launch(forward->device, forward->matmul, &product);
}

static struct sluice_rows head_rows(const struct backend_shape *shape, uint16_t *data)
{
    return (struct sluice_rows){data, SLUICE_BF16, shape->query_heads * shape->head_size,
                                shape->head_size};
}

void forward_attend(struct backend *backend, uint32_t layer,
                    const struct attention_weights *weights)
{
    struct forward *forward = forward_of(backend);
    struct kv_place place = kv_place_of(&forward->shape, layer);
    struct sluice_input input = {
        .queries = head_rows(&forward->shape, forward->queries),
        .pages = layer_pages(forward, place),
        .tables = block_table(forward->slots.tables, place.table, 0),
        .scale = forward->shape.attention_scale,
        .softcap = forward->shape.attention_softcap,
    };
    struct sluice_output output = {.rows = head_rows(&forward->shape, forward->inner),
                                   .sinks = vector_values(weights->sinks)};
    struct sluice_plan *plan = forward->plans[forward->shape.layer_kinds[layer]];
    if (!(place.is_fp8 ? cuda_attend_fp8 : cuda_attend)(plan, &input, &output))
        gpu_fail(forward->device->gpu, "attention", backend->device->error.message);
}

void forward_project_attention(struct backend *backend, const struct attention_weights *weights)
{
    struct forward *forward = forward_of(backend);
    struct product product = product_of_inner(forward, weights->output, weights->output_norm);
    product.precedes_many_blocks = true;
    product_launch(forward->device, forward->matmul, &product);
}

void forward_mlp(struct backend *backend, const struct mlp_weights *weights)
{
    struct forward *forward = forward_of(backend);
    struct epilogue gated = {EPILOGUE_GATED, .activations = forward->inner,
                             .gating = forward->shape.gating};
    struct product first = product_of_norm(forward, weights->norm, weights->gate_up, gated);
    struct product second = product_of_inner(forward, weights->down, weights->output_norm);
    product_launch(forward->device, forward->matmul, &first);
    product_launch(forward->device, forward->matmul, &second);
}

void forward_experts(struct backend *backend, const struct expert_weights *weights)
{
    struct forward *forward = forward_of(backend);
    struct epilogue logits = {EPILOGUE_STORE, .sums = forward->scratch};
    struct product router = product_of_norm(forward, weights->norm, weights->router, logits);
    router.keeps_input = router.precedes_many_blocks = true;
    struct expert_product first = {*weights->gate_up,
                                   forward->routing,
                                   router.rows,
                                   forward->normed,
                                   .activations = forward->inner,
                                   .gating = forward->shape.gating};
    struct expert_product second = {*weights->down, forward->routing, router.rows, forward->inner,
                                    .sums = forward->scratch};
    product_launch(forward->device, forward->matmul, &router);
    routing_choose(forward->device, &forward->routing, &forward->step, logits.sums);
    expert_product_launch(forward->device, &first);
    expert_product_launch(forward->device, &second);
    routing_combine(forward->device, &forward->routing, &forward->step, second.sums,
                    forward->residual, forward->shape.hidden_size);
}

void forward_sample(struct backend *backend, const struct vector *norm, const struct linear *head)
{
    struct forward *forward = forward_of(backend);
    struct epilogue logits = {EPILOGUE_STORE, .sums = forward->scratch,
                              .softcap = forward->shape.logit_softcap};
    struct product product = product_of_norm(forward, norm, head, logits);
    struct sampler_group group = {
        .step = forward->step,
        .slots = forward->slots,
        .logits = logits.sums,
        .logit_stride = padded_outputs(head->outputs),
        .scratch = (char *)forward->scratch + logit_bytes(forward),
    };
    for (uint32_t first = 0; first < forward->step.output_count; first += forward->group_size) {
        group.first_output = first;
        group.output_count = MIN(forward->group_size, forward->step.output_count - first);
        product.rows = group.output_count;
        product.norm.rows = forward->step.output_rows + first;
        product_launch(forward->device, forward->matmul, &product);
        sampler_launch(forward->device, &group);
    }
}
