/* The CPU's sublayers, but for the experts. */
#include "kernels/cpu/forward.h"

#include "kernels/cpu/multiply.h"
#include "kernels/cpu/pack.h"
#include "kernels/cpu/pages.h"

enum { ROPE_TASK_ROWS = SLUICE_PAGE_TOKENS };

/* A pass over rows of `source`: the step's, or those of some of its outputs. */
struct rows_job {
    const struct cpu_backend *self;
    const struct activations *source;
    const struct vector *norm; /* or NULL */
    const struct step_output *outputs;
    uint32_t row_count;
    struct operands inputs; /* where they are stored */
};

struct embed_job {
    const struct cpu_backend *self;
    const struct linear *table;
};

struct rope_job {
    const struct cpu_backend *self;
    const struct attention_weights *weights;
    const float *rotations;
    struct sluice_kv_write write;
};

static void embed_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct embed_job *job = context;
    const struct host_backend *host = &job->self->host;
    float *residual = row_of(&job->self->residual, row);
    linear_unpack_row(job->table, host->tokens[row], residual);
    for (uint32_t i = 0; i < host->shape.hidden_size; i++)
        residual[i] *= host->shape.embedding_scale;

    for (size_t kind = 0, half = host->shape.head_size / 2; kind < LAYER_KIND_COUNT; kind++) {
        if (!job->self->rotations[kind]) continue;
        const struct rope_table *rope = &host->shape.rope[kind];
        float *cosines = job->self->rotations[kind] + 2 * half * row;
        for (size_t i = 0; i < half; i++) {
            float angle = (float)host->positions[row] * rope->frequencies[i];
            cosines[i] = cosf(angle) * rope->scale;
            cosines[half + i] = sinf(angle) * rope->scale;
        }
    }
}

void cpu_forward_embed(struct backend *backend, const struct linear *table)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct embed_job job = {self, table};
    workers_run(self->device->workers, self->host.step->row_count, embed_row, &job);
}

const float *cpu_forward_normalise(const struct cpu_backend *self, const float *values,
                                   const struct vector *norm, uint32_t thread)
{
    float *normed = row_of(&self->normed, thread);
    self->device->kernels->normalise(normed, values, self->host.shape.hidden_size,
                                     host_vector_values(norm), self->host.shape.norm_epsilon);
    return normed;
}

static struct rows_job all_rows(const struct cpu_backend *self, const struct activations *source,
                                const struct vector *norm)
{
    return (struct rows_job){self, source, norm, .row_count = self->host.step->row_count};
}

/* A task is a tile of rows, which share cache lines as operands. */
static void store_inputs(const void *context, uint32_t task, uint32_t thread)
{
    const struct rows_job *job = context;
    uint32_t end = MIN((task + 1) * MOST_TILE_ROWS, job->row_count);
    for (uint32_t row = task * MOST_TILE_ROWS; row < end; row++) {
        const float *values = row_of(job->source, job->outputs ? job->outputs[row].row : row);
        if (job->norm) values = cpu_forward_normalise(job->self, values, job->norm, thread);
        job->self->device->kernels->store_row(job->inputs, row, values);
    }
}

/* Makes the job's rows the left-hand side of a product, which has yet to be given an output. */
static struct product prepare_product(struct rows_job job, const struct linear *linear)
{
    job.inputs = inputs_for(job.self, linear);
    workers_run(job.self->device->workers, DIVIDE_UP(job.row_count, MOST_TILE_ROWS), store_inputs,
                &job);
    return (struct product){.linear = linear, .rows = job.inputs, .row_count = job.row_count};
}

static void multiply_into(const struct cpu_backend *self, struct product product,
                          enum product_kind kind, const struct activations *outputs)
{
    product.kind = kind;
    product.floats = outputs->values;
    product.stride = outputs->stride;
    cpu_multiply(self->device, &product, 1);
}

void cpu_forward_project(const struct cpu_backend *self, const struct vector *norm,
                         const struct linear *linear, const struct activations *outputs)
{
    multiply_into(self, prepare_product(all_rows(self, &self->residual, norm), linear),
                  PRODUCT_STORE, outputs);
}

static void add_normed_row(const void *context, uint32_t row, uint32_t thread)
{
    const struct rows_job *job = context;
    const float *normed =
        cpu_forward_normalise(job->self, row_of(job->source, row), job->norm, thread);
    float *residual = row_of(&job->self->residual, row);
    for (uint32_t i = 0; i < job->self->host.shape.hidden_size; i++)
        residual[i] += normed[i];
}

/* x += norm(product), or with no norm, the product itself */
static void add_to_residual(const struct cpu_backend *self, struct product product,
                            const struct vector *norm)
{
    if (!norm) {
        multiply_into(self, product, PRODUCT_ADD, &self->residual);
        return;
    }
    multiply_into(self, product, PRODUCT_STORE, &self->outputs);
    struct rows_job job = all_rows(self, &self->outputs, norm);
    workers_run(self->device->workers, job.row_count, add_normed_row, &job);
}

static void norm_and_turn(const struct rope_job *job, uint32_t row, size_t head,
                          const struct vector *norm)
{
    const struct backend_shape *shape = &job->self->host.shape;
    size_t size = shape->head_size, half = size / 2;
    float *values = row_of(&job->self->qkv, row) + head * size;
    if (norm)
        job->self->device->kernels->normalise(values, values, shape->head_size,
                                              host_vector_values(norm), shape->norm_epsilon);
    const float *cosines = job->rotations + row * size, *sines = cosines + half;
    for (size_t i = 0; i < half; i++) {
        float first = values[i], second = values[half + i];
        values[i] = first * cosines[i] - second * sines[i];
        values[half + i] = second * cosines[i] + first * sines[i];
    }
}

/* One KV head, with its query heads, for a run of rows. */
static void turn_and_cache(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct rope_job *job = context;
    const struct backend_shape *shape = &job->self->host.shape;
    uint32_t group = shape->query_heads / shape->kv_heads, kv_head = task % shape->kv_heads;
    uint32_t first_row = task / shape->kv_heads * ROPE_TASK_ROWS;
    uint32_t row_count = MIN(ROPE_TASK_ROWS, job->write.row_count - first_row);
    for (uint32_t row = first_row; row < first_row + row_count; row++) {
        for (uint32_t head = kv_head * group; head < (kv_head + 1) * group; head++)
            norm_and_turn(job, row, head, job->weights->query_norm);
        norm_and_turn(job, row, shape->query_heads + kv_head, job->weights->key_norm);
    }
    cpu_write_head(&job->write, kv_head, first_row, row_count);
}

static struct sluice_rows heads_of(const struct cpu_backend *self, const struct activations *rows,
                                   size_t first_head)
{
    size_t size = self->host.shape.head_size;
    return (struct sluice_rows){rows->values + first_head * size, SLUICE_FP32, rows->stride, size};
}

void cpu_forward_project_qkv(struct backend *backend, uint32_t layer,
                             const struct attention_weights *weights)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    const struct backend_shape *shape = &self->host.shape;
    cpu_forward_project(self, weights->norm, weights->qkv, &self->qkv);

    struct rope_job job = {self, weights, self->rotations[shape->layer_kinds[layer]],
                           host_backend_kv_write(&self->host, layer)};
    job.write.keys = heads_of(self, &self->qkv, shape->query_heads);
    job.write.values = heads_of(self, &self->qkv, shape->query_heads + shape->kv_heads);
    uint32_t tasks = DIVIDE_UP(job.write.row_count, ROPE_TASK_ROWS) * shape->kv_heads;
    workers_run(self->device->workers, tasks, turn_and_cache, &job);
}

void cpu_forward_attend(struct backend *backend, uint32_t layer,
                        const struct attention_weights *weights)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    host_backend_attend(&self->host, layer, weights->sinks, heads_of(self, &self->qkv, 0),
                        heads_of(self, &self->attended, 0));
}

void cpu_forward_project_attention(struct backend *backend, const struct attention_weights *weights)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    add_to_residual(self, prepare_product(all_rows(self, &self->attended, NULL), weights->output),
                    weights->output_norm);
}

void cpu_forward_mlp(struct backend *backend, const struct mlp_weights *weights)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct product product =
        prepare_product(all_rows(self, &self->residual, weights->norm), weights->gate_up);
    product.gating = self->host.shape.gating;
    multiply_into(self, product, PRODUCT_GATE, &self->gated);
    add_to_residual(self, prepare_product(all_rows(self, &self->gated, NULL), weights->down),
                    weights->output_norm);
}

static void answer_row(const void *context, uint32_t row, uint32_t thread)
{
    const struct rows_job *job = context;
    const struct host_backend *host = &job->self->host;
    sampler_answer(&job->self->samplers[thread], host,
                   (uint32_t)(job->outputs - host->step->outputs) + row,
                   row_of(&job->self->logits, row));
}

void cpu_forward_sample(struct backend *backend, const struct vector *norm,
                        const struct linear *head)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    const struct step *step = self->host.step;
    for (uint32_t first = 0; first < step->output_count; first += LOGIT_ROWS) {
        struct rows_job job = {self, &self->residual, norm, step->outputs + first,
                               .row_count = MIN(LOGIT_ROWS, step->output_count - first)};
        struct product product = prepare_product(job, head);
        product.softcap = self->host.shape.logit_softcap;
        multiply_into(self, product, PRODUCT_STORE, &self->logits);
        workers_run(self->device->workers, job.row_count, answer_row, &job);
    }
}
