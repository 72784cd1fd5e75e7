/* The CPU's sublayers. */
#include "kernels/cpu/backend.h"

#include <stdlib.h>

#include "kernels/cpu/linear.h"
#include "kernels/cpu/pages.h"
#include "kernels/cpu/sampler.h"
#include "kernels/host/memory.h"

enum {
    LOGIT_ROWS = 6 * MOST_TILE_ROWS, /* computed at a time */
    ROPE_TASK_ROWS = SLUICE_PAGE_TOKENS,
    ARENA_BYTES = 32 * HUGE_PAGE_BYTES,
};

/* Rows of floats, each followed by zeros up to a whole block. */
struct activations {
    float *values;
    size_t stride;
};

struct cpu_backend {
    struct host_backend host;
    const struct cpu_device *device;
    /* Small matrices share huge pages. */
    char *arena;
    size_t arena_bytes_left;

    struct activations residual, qkv, attended, logits;
    float *rotations;         /* [row]: cosines, then sines */
    void *inputs, *gated;     /* operands */
    struct sampler *samplers; /* for each thread */
};

/* What a pass over rows needs besides the backend. */
struct job {
    const struct cpu_backend *self;
    const struct linear *table;
    const struct norm *norm;
    const struct activations *source;
    const struct step_output *outputs; /* whose rows are meant; NULL for all the step's rows */
    uint32_t row_count, first_output;
    struct sluice_kv_write write;
};

static struct cpu_backend *cpu_backend_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct cpu_backend, host.base);
}

static float *row_of(const struct activations *activations, size_t row)
{
    return activations->values + row * activations->stride;
}

static void *take_from_arena(struct cpu_backend *self, size_t bytes)
{
    if (bytes > ARENA_BYTES / 8) return host_backend_alloc(&self->host, bytes, 1);
    if (bytes > self->arena_bytes_left) {
        self->arena = host_backend_alloc(&self->host, ARENA_BYTES, 1);
        self->arena_bytes_left = self->arena ? ARENA_BYTES : 0;
        if (!self->arena) return NULL;
    }
    self->arena += bytes;
    self->arena_bytes_left -= bytes;
    return self->arena - bytes;
}

static const struct linear *load_linear(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct linear *linear = host_backend_alloc(&self->host, 1, sizeof *linear);
    if (!linear) return NULL;
    *linear = linear_measure(kind, sources);
    void *memory = take_from_arena(self, linear_bytes(linear));
    if (!memory) return NULL;
    linear_pack(self->device, linear, memory, kind, sources);
    return linear;
}

static void embed_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct host_backend *host = &job->self->host;
    linear_unpack_row(job->table, host->tokens[row], row_of(&job->self->residual, row));

    uint32_t half = host->shape.head_size / 2;
    float *cosines = job->self->rotations + (size_t)row * 2 * half, *sines = cosines + half;
    for (uint32_t i = 0; i < half; i++)
        sincosf((float)host->positions[row] * host->shape.rope_frequencies[i], &sines[i],
                &cosines[i]);
}

static void embed(struct backend *backend, const struct linear *table)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct job job = {.self = self, .table = table};
    workers_run(self->device->workers, self->host.step->row_count, embed_row, &job);
}

static struct operands inputs_from(const struct cpu_backend *self, const struct activations *source)
{
    return (struct operands){self->inputs, (uint32_t)(source->stride / BLOCK_SIZE)};
}

static void prepare_rows(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct cpu_kernels *kernels = job->self->device->kernels;
    const struct backend_shape *shape = &job->self->host.shape;
    struct operands inputs = inputs_from(job->self, job->source);
    uint32_t end = MIN((task + 1) * MOST_TILE_ROWS, job->row_count);
    for (uint32_t row = task * MOST_TILE_ROWS; row < end; row++) {
        const float *values = row_of(job->source, job->outputs ? job->outputs[row].row : row);
        if (job->norm)
            kernels->store_normalised_row(inputs, row, values, shape->hidden_size,
                                          host_norm_gains(job->norm), shape->norm_epsilon);
        else
            kernels->store_row(inputs, row, values);
    }
}

/* A product whose rows are those of the job's source, normalised if the job has a norm. */
static struct product prepare_product(const struct job *job, const struct linear *linear)
{
    workers_run(job->self->device->workers, DIVIDE_UP(job->row_count, MOST_TILE_ROWS), prepare_rows,
                job);
    return (struct product){
        .linear = linear, .rows = inputs_from(job->self, job->source), .row_count = job->row_count};
}

static void multiply_into(const struct cpu_backend *self, struct product product,
                          enum product_kind kind, const struct activations *outputs)
{
    product.kind = kind;
    product.floats = outputs->values;
    product.stride = outputs->stride;
    linear_multiply(self->device, &product);
}

static struct job all_rows(const struct cpu_backend *self, const struct activations *source,
                           const struct norm *norm)
{
    return (struct job){
        .self = self, .source = source, .norm = norm, .row_count = self->host.step->row_count};
}

static void rotate(float *restrict head, const float *restrict cosines, size_t half)
{
    for (size_t i = 0; i < half; i++) {
        float first = head[i], second = head[half + i], sine = cosines[half + i];
        head[i] = first * cosines[i] - second * sine;
        head[half + i] = second * cosines[i] + first * sine;
    }
}

/* One KV head, with its query heads, for a run of rows. */
static void rotate_and_cache(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct backend_shape *shape = &job->self->host.shape;
    size_t head_size = shape->head_size, group = shape->query_heads / shape->kv_heads;
    uint32_t kv_head = task % shape->kv_heads, first_row = task / shape->kv_heads * ROPE_TASK_ROWS;
    uint32_t row_count = MIN(ROPE_TASK_ROWS, job->write.row_count - first_row);
    for (uint32_t row = first_row; row < first_row + row_count; row++) {
        float *heads = row_of(&job->self->qkv, row);
        const float *cosines = job->self->rotations + row * head_size;
        for (size_t head = kv_head * group; head < (kv_head + 1) * group; head++)
            rotate(heads + head * head_size, cosines, head_size / 2);
        rotate(heads + (shape->query_heads + kv_head) * head_size, cosines, head_size / 2);
    }
    cpu_write_head(&job->write, kv_head, first_row, row_count);
}

static void project_qkv(struct backend *backend, uint32_t layer, const struct norm *norm,
                        const struct linear *qkv)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    const struct backend_shape *shape = &self->host.shape;
    struct job job = all_rows(self, &self->residual, norm);
    multiply_into(self, prepare_product(&job, qkv), PRODUCT_STORE, &self->qkv);

    float *keys = self->qkv.values + shape->query_heads * shape->head_size;
    float *values = keys + shape->kv_heads * shape->head_size;
    job.write = (struct sluice_kv_write){
        .format = self->host.format,
        .pages = host_backend_pages(&self->host, layer),
        .row_count = job.row_count,
        .keys = {keys, SLUICE_FP32, self->qkv.stride, shape->head_size},
        .values = {values, SLUICE_FP32, self->qkv.stride, shape->head_size},
        .slots = self->host.kv_slots,
    };
    workers_run(self->device->workers, DIVIDE_UP(job.row_count, ROPE_TASK_ROWS) * shape->kv_heads,
                rotate_and_cache, &job);
}

static void attend(struct backend *backend, uint32_t layer)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    host_backend_attend(&self->host, layer, self->qkv.values, self->qkv.stride,
                        self->attended.values, self->attended.stride);
}

static void project_attention(struct backend *backend, const struct linear *output)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct job job = all_rows(self, &self->attended, NULL);
    multiply_into(self, prepare_product(&job, output), PRODUCT_ADD, &self->residual);
}

static void mlp(struct backend *backend, const struct norm *norm, const struct linear *gate_up,
                const struct linear *down)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct job job = all_rows(self, &self->residual, norm);
    struct product product = prepare_product(&job, gate_up);
    product.kind = PRODUCT_GATE;
    product.gated = (struct operands){self->gated, down->depth_blocks};
    linear_multiply(self->device, &product);
    product = (struct product){.linear = down, .rows = product.gated, .row_count = job.row_count};
    multiply_into(self, product, PRODUCT_ADD, &self->residual);
}

static void answer_row(const void *context, uint32_t row, uint32_t thread)
{
    const struct job *job = context;
    sampler_answer(&job->self->samplers[thread], &job->self->host, job->first_output + row,
                   row_of(&job->self->logits, row));
}

static void sample(struct backend *backend, const struct norm *norm, const struct linear *head)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    const struct step *step = self->host.step;
    struct job job = {.self = self, .source = &self->residual, .norm = norm};
    for (; job.first_output < step->output_count; job.first_output += LOGIT_ROWS) {
        job.outputs = step->outputs + job.first_output;
        job.row_count = MIN(LOGIT_ROWS, step->output_count - job.first_output);
        multiply_into(self, prepare_product(&job, head), PRODUCT_STORE, &self->logits);
        workers_run(self->device->workers, job.row_count, answer_row, &job);
    }
}

static struct activations allocate_rows(struct host_backend *host, size_t rows, uint32_t width)
{
    size_t stride = ROUND_UP(width, BLOCK_SIZE);
    float *values = host_backend_alloc(host, rows * stride, sizeof(float));
    for (size_t row = 0; values && width < stride && row < rows; row++)
        memset(values + row * stride + width, 0, (stride - width) * sizeof(float));
    return (struct activations){values, stride};
}

static bool allocate_activations(struct cpu_backend *self)
{
    struct host_backend *host = &self->host;
    const struct backend_shape *shape = &host->shape;
    size_t rows = host->limits.max_rows;
    uint32_t query_width = shape->query_heads * shape->head_size;
    self->residual = allocate_rows(host, rows, shape->hidden_size);
    self->qkv = allocate_rows(host, rows, query_width + 2 * shape->kv_heads * shape->head_size);
    self->attended = allocate_rows(host, rows, query_width);
    self->logits = allocate_rows(host, MIN(rows, LOGIT_ROWS), shape->vocab_size);
    self->rotations = host_backend_alloc(host, rows * shape->head_size, sizeof(float));
    self->inputs = host_backend_alloc(
        host, operands_bytes(rows, blocks_for(MAX(shape->hidden_size, query_width))), 1);
    self->gated = host_backend_alloc(host, operands_bytes(rows, blocks_for(shape->mlp_size)), 1);
    self->samplers = host_backend_alloc(host, self->device->threads, sizeof *self->samplers);
    for (uint32_t i = 0; self->samplers && i < self->device->threads; i++)
        sampler_init(&self->samplers[i], host, self->device->kernels);
    return !host->out_of_memory;
}

struct backend *cpu_backend_create(struct sluice_device *device,
                                   const struct backend_options *options)
{
    static const struct backend_ops ops = {
        HOST_BACKEND_OPS, .load_linear = load_linear,
        .embed = embed,   .project_qkv = project_qkv,
        .attend = attend, .project_attention = project_attention,
        .mlp = mlp,       .sample = sample,
    };
    struct cpu_backend *self = calloc(1, sizeof *self);
    if (!self) {
        error_set(&device->error, "out of memory");
        return NULL;
    }
    self->device = cpu_device_of(device);
    if (host_backend_init(&self->host, &ops, device, options) && allocate_activations(self))
        return &self->host.base;
    host_backend_destroy(&self->host.base);
    return NULL;
}
