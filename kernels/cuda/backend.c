#include "kernels/cuda/backend.h"

#include <stdlib.h>

#include "base/check.h"
#include "kernels/cuda/attention.h"
#include "kernels/cuda/forward.h"
#include "kernels/cuda/sampler.h"
#include "kernels/plan.h"
#include "kernels/step_attention.h"

enum {
    STEPS_IN_FLIGHT = 2,
    MOST_GRAPH_ROWS = 512,                   /* a larger step outlasts its launches */
    GRAPHS_PER_SIZE = 1 << LAYER_KIND_COUNT, /* by the kinds of layer whose rows share keys */
    GRAPH_LAYER_BYTES = 128 << 10,           /* more than a graph takes for one layer */
    MOST_ATTENTION_SCRATCH_BYTES = 64 << 20,
};

/* What a step needs for as long as it is in flight. */
struct flight {
    void *input;                  /* pinned */
    struct token_result *results; /* pinned; the sampler writes to it directly */
    struct gpu_event *done;
};

struct cuda_backend {
    struct forward forward;
    struct gpu *gpu;
    struct error *error;
    struct arena arena;
    struct weights *weights;

    void *input; /* device */
    size_t input_bytes;
    struct block_tables tables; /* the host's copy */
    struct sluice_sequence *sequences;
    struct flight flights[STEPS_IN_FLIGHT];
    uint64_t submitted, finished;

    /* By padded rows. A graph is recorded when it is first needed, and takes some device memory,
     * which `graph_room` keeps out of the pool. */
    struct gpu_graph *graphs[MOST_GRAPH_ROWS + 1][GRAPHS_PER_SIZE];
    void *graph_room;
};

static struct cuda_backend *cuda_backend_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct cuda_backend, forward.base);
}

static void destroy(struct backend *backend)
{
    struct cuda_backend *cuda = cuda_backend_of(backend);
    for (uint32_t i = 0; i < STEPS_IN_FLIGHT; i++) {
        gpu_free_pinned(cuda->gpu, cuda->flights[i].input);
        gpu_free_pinned(cuda->gpu, cuda->flights[i].results);
        gpu_event_destroy(cuda->gpu, cuda->flights[i].done);
    }
    for (uint32_t rows = 0; rows <= MOST_GRAPH_ROWS; rows++)
        for (uint32_t i = 0; i < GRAPHS_PER_SIZE; i++)
            gpu_graph_destroy(cuda->gpu, cuda->graphs[rows][i]);
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (cuda->forward.plans[kind]) cuda_plan_destroy(cuda->forward.plans[kind]);
    matmul_destroy(cuda->forward.matmul);
    weights_destroy(cuda->weights);
    gpu_free(cuda->gpu, cuda->graph_room);
    arena_release(&cuda->arena);
    free(cuda->tables.pages);
    free(cuda->sequences);
    free(cuda);
}

static const struct linear *load_linear(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources)
{
    struct cuda_backend *cuda = cuda_backend_of(backend);
    const struct linear *linear = weights_load_linear(cuda->weights, kind, sources);
    return linear && forward_prepare(&cuda->forward, kind, linear) ? linear : NULL;
}

static const struct experts *load_experts(struct backend *backend, enum linear_kind kind,
                                          const struct linear_source *sources)
{
    return weights_load_experts(cuda_backend_of(backend)->weights, kind, sources);
}

static const struct vector *load_vector(struct backend *backend, const struct tensor *values)
{
    return weights_load_vector(cuda_backend_of(backend)->weights, values);
}

static bool create_pool(struct backend *backend, uint32_t page_count)
{
    struct cuda_backend *cuda = cuda_backend_of(backend);
    struct forward *forward = &cuda->forward;
    if (page_count > PADDING_ROW / SLUICE_PAGE_TOKENS)
        return FAIL(cuda->error, "a KV cache of %u pages is more than the GPU can index",
                    page_count);
    forward->layer_bytes = page_count * forward->layer_page_bytes;
    forward->pool = arena_alloc(&cuda->arena, page_count * backend->page_bytes);
    if (!forward->pool) return false;
    /* Attention wants zeros in a row's padding, and the epilogue writes only the head. */
    if (page_row_elements(forward->shape.head_size) != forward->shape.head_size)
        gpu_fill(cuda->gpu, forward->pool, 0, page_count * backend->page_bytes);
    gpu_free(cuda->gpu, cuda->graph_room);
    cuda->graph_room = NULL;
    return gpu_wait(cuda->gpu, cuda->error);
}

/* Steps */

static void upload_step(struct cuda_backend *cuda, const struct flight *flight,
                        const struct step *step, struct step_counts padded)
{
    uint32_t table_count = cuda->tables.table_count;
    size_t bytes = step_input_bytes(padded, table_count);
    CHECK(bytes <= cuda->input_bytes);
    struct step_input packed = step_input_at(flight->input, padded, table_count);
    step_input_pack(&packed, step, cuda->tables, flight->results);
    gpu_copy(cuda->gpu, cuda->input, flight->input, bytes);
    cuda->forward.step = step_input_at(cuda->input, padded, table_count);
}

static void clear_new_counts(struct cuda_backend *cuda, const struct step *step)
{
    const struct slots *slots = &cuda->forward.slots;
    for (uint32_t i = 0; i < step->sequence_count; i++)
        if (step->sequences[i].counts_tokens && step->sequences[i].skipped_tokens)
            gpu_fill(cuda->gpu, slot_token_counts(slots, step->sequences[i].slot), 0,
                     slots->vocab_size * sizeof *slots->token_counts);
}

static bool plan_attention(struct cuda_backend *cuda, const struct step *step)
{
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++) {
        if (!cuda->forward.plans[kind]) continue;
        struct sluice_batch batch = step_attention(
            step, &cuda->forward.shape, kind, cuda->tables.pages,
            cuda->forward.limits.max_sequences, cuda->tables.pages_per_slot, cuda->sequences);
        if (!cuda_plan_set(cuda->forward.plans[kind], &batch)) return false;
    }
    return true;
}

static void replay(struct cuda_backend *cuda, forward_pass *forward, const void *model)
{
    uint32_t variant = 0;
    for (uint32_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (cuda->forward.plans[kind])
            variant |= cuda_plan_shares(cuda->forward.plans[kind]) << kind;
    struct gpu_graph **graph = &cuda->graphs[cuda->forward.step.row_count][variant];
    if (!*graph) {
        gpu_graph_begin(cuda->gpu);
        forward(&cuda->forward.base, model);
        *graph = gpu_graph_end(cuda->gpu);
    }
    if (*graph) gpu_graph_launch(cuda->gpu, *graph);
}

static bool submit(struct backend *backend, const struct step *step, forward_pass *forward,
                   const void *model)
{
    struct cuda_backend *cuda = cuda_backend_of(backend);
    CHECK(cuda->submitted - cuda->finished < STEPS_IN_FLIGHT);
    const struct flight *flight = &cuda->flights[cuda->submitted++ % STEPS_IN_FLIGHT];
    struct step_counts counts = step_counts_of(step);
    bool is_decode = counts.rows == step->sequence_count && counts.rows <= MOST_GRAPH_ROWS;
    if (is_decode)
        counts.rows = counts.outputs =
            MIN(round_up_rows(counts.rows), cuda->forward.limits.max_rows);

    upload_step(cuda, flight, step, counts);
    clear_new_counts(cuda, step);
    if (!plan_attention(cuda, step)) return false;
    if (is_decode)
        replay(cuda, forward, model);
    else
        forward(backend, model);
    gpu_event_record(cuda->gpu, flight->done);
    return gpu_check(cuda->gpu, cuda->error);
}

static const struct token_result *wait(struct backend *backend)
{
    struct cuda_backend *cuda = cuda_backend_of(backend);
    CHECK(cuda->finished < cuda->submitted);
    const struct flight *flight = &cuda->flights[cuda->finished++ % STEPS_IN_FLIGHT];
    return gpu_event_wait(cuda->gpu, flight->done, cuda->error) ? flight->results : NULL;
}

static const struct backend_ops cuda_backend_ops = {
    .destroy = destroy,
    .load_linear = load_linear,
    .load_experts = load_experts,
    .load_vector = load_vector,
    .create_pool = create_pool,
    .submit = submit,
    .wait = wait,
    .embed = forward_embed,
    .project_qkv = forward_project_qkv,
    .attend = forward_attend,
    .project_attention = forward_project_attention,
    .mlp = forward_mlp,
    .experts = forward_experts,
    .sample = forward_sample,
};

/* Creation */

static bool create_slots(struct cuda_backend *cuda)
{
    struct slots *slots = &cuda->forward.slots;
    size_t count = cuda->forward.limits.max_sequences;
    uint32_t pages_per_slot = DIVIDE_UP(cuda->forward.limits.max_context, SLUICE_PAGE_TOKENS);
    slots->vocab_size = cuda->forward.shape.vocab_size;
    if (slots->vocab_size > MOST_VOCAB_SIZE)
        return FAIL(cuda->error, "the GPU takes a vocabulary of at most %d", MOST_VOCAB_SIZE);
    if (count * pages_per_slot > UINT32_MAX)
        return FAIL(cuda->error, "too many sequences of this length for the GPU's block tables");

    uint32_t table_count = kv_layout_of(&cuda->forward.shape).table_count;
    size_t entries = table_count * count * pages_per_slot;
    cuda->sequences = calloc(count, sizeof *cuda->sequences);
    cuda->tables = (struct block_tables){calloc(MAX(entries, 1), sizeof(uint32_t)), table_count,
                                         count, pages_per_slot};
    if (!cuda->sequences || !cuda->tables.pages) return FAIL_NO_MEMORY(cuda->error);
    slots->tables = cuda->tables;
    slots->tables.pages = arena_alloc(&cuda->arena, entries * sizeof(uint32_t));
    slots->last_sampled = arena_alloc(&cuda->arena, count * sizeof(uint32_t));
    slots->token_counts = arena_alloc(&cuda->arena, count * slots->vocab_size * sizeof(uint32_t));
    return slots->tables.pages && slots->last_sampled && slots->token_counts;
}

static struct step_counts largest_step(const struct backend_limits *limits,
                                       struct block_tables tables, uint32_t vocab_size)
{
    size_t slots = limits->max_sequences;
    size_t updates = step_page_update_limit(limits->max_rows, limits->max_context);
    return (struct step_counts){
        .rows = limits->max_rows,
        .outputs = limits->max_rows,
        .biases = slots * MAX_STEP_BIASES,
        .page_updates = tables.table_count * MIN(updates, slots * tables.pages_per_slot),
        .skipped_tokens = MIN(step_skip_limit(limits->max_context), slots * limits->max_context),
        .mask_words = slots * token_mask_words(vocab_size),
    };
}

static bool create_flights(struct cuda_backend *cuda)
{
    const struct backend_limits *limits = &cuda->forward.limits;
    struct step_counts largest = largest_step(limits, cuda->tables, cuda->forward.shape.vocab_size);
    cuda->input_bytes = step_input_bytes(largest, cuda->tables.table_count);
    cuda->input = arena_alloc(&cuda->arena, cuda->input_bytes);
    for (uint32_t i = 0; i < STEPS_IN_FLIGHT; i++) {
        struct flight *flight = &cuda->flights[i];
        flight->input = gpu_alloc_pinned(cuda->gpu, cuda->input_bytes, cuda->error);
        flight->results =
            gpu_alloc_pinned(cuda->gpu, limits->max_rows * sizeof *flight->results, cuda->error);
        flight->done = gpu_event_create(cuda->gpu, cuda->error);
        if (!flight->input || !flight->results || !flight->done) return false;
    }
    return cuda->input;
}

static bool create_plan(struct cuda_backend *cuda, enum layer_kind kind)
{
    struct forward *forward = &cuda->forward;
    struct sluice_plan_options options = {
        .format = forward_kv_format(&forward->shape),
        .query_heads = forward->shape.query_heads,
        .max_sequences = forward->limits.max_sequences,
        .max_rows = forward->limits.max_rows,
    };
    /* A split holds a page at least. */
    size_t most_splits = (size_t)options.max_sequences * cuda->tables.pages_per_slot;
    options.scratch_bytes = MIN(most_splits * plan_partial_floats(&options) * sizeof(float),
                                MOST_ATTENTION_SCRATCH_BYTES);
    forward->plans[kind] = cuda_plan_create(forward->base.device, &options);
    return forward->plans[kind];
}

static bool prepare_layer_kind(struct cuda_backend *cuda, enum layer_kind kind)
{
    struct backend_shape *shape = &cuda->forward.shape;
    struct rope_table *rope = &shape->rope[kind];
    struct tensor frequencies = {rope->frequencies, SLUICE_FP32, 1, shape->head_size / 2, NULL};
    rope->frequencies = NULL;
    if (!has_layers(shape, kind)) return true;
    rope->frequencies = vector_values(weights_load_vector(cuda->weights, &frequencies));
    return rope->frequencies && create_plan(cuda, kind);
}

static bool reserve_graph_room(struct cuda_backend *cuda)
{
    size_t bytes = 0;
    uint32_t most_rows = MIN(cuda->forward.limits.max_sequences, MOST_GRAPH_ROWS);
    for (uint32_t rows = 0; rows < most_rows; rows = round_up_rows(rows + 1))
        bytes += (size_t)cuda->forward.shape.layer_count * GRAPH_LAYER_BYTES * GRAPHS_PER_SIZE;
    cuda->graph_room = gpu_alloc(cuda->gpu, bytes, cuda->error);
    return cuda->graph_room;
}

static bool create_parts(struct cuda_backend *cuda)
{
    struct forward *forward = &cuda->forward;
    cuda->weights = weights_create(forward->device, &forward->shape);
    if (!cuda->weights) return false;
    struct sluice_kv_format format = forward_kv_format(&forward->shape);
    forward->layer_page_bytes = cuda_page_bytes(&format);
    forward->base.page_bytes =
        kv_layout_of(&forward->shape).layers_per_page * forward->layer_page_bytes;
    forward->matmul = matmul_create(cuda->gpu, cuda->error);
    return forward->matmul && create_slots(cuda) && create_flights(cuda) &&
           prepare_layer_kind(cuda, LAYER_FULL) && prepare_layer_kind(cuda, LAYER_WINDOW) &&
           forward_reserve(forward, &cuda->arena) && reserve_graph_room(cuda);
}

struct backend *cuda_backend_create(struct sluice_device *device,
                                    const struct backend_options *options)
{
    struct cuda_backend *cuda = calloc(1, sizeof *cuda);
    if (!cuda) {
        error_set(&device->error, "out of memory");
        return NULL;
    }
    cuda->forward = (struct forward){
        .base = {&cuda_backend_ops, device, .max_steps_in_flight = STEPS_IN_FLIGHT},
        .device = cuda_device_of(device),
        .shape = options->shape,
        .limits = options->limits,
    };
    cuda->gpu = cuda->forward.device->gpu;
    cuda->error = &device->error;
    cuda->arena.device = cuda->forward.device;
    if (create_parts(cuda)) return &cuda->forward.base;
    destroy(&cuda->forward.base);
    return NULL;
}
