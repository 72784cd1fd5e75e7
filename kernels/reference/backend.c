/* The reference's sublayers: one row at a time, on row-major weights. */
#include "kernels/reference/backend.h"

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/host/backend.h"
#include "kernels/reference/sampler.h"

/* Its sources, one after another. */
struct linear {
    uint32_t outputs, inputs;
    float *weights; /* [outputs, inputs] */
    float *biases;  /* [outputs] */
};

struct reference_backend {
    struct host_backend host;
    double *residual;          /* [row, hidden_size] */
    float *queries, *attended; /* [row, query_heads, head_size] */
    float *keys_values;        /* of one row */
    double *inputs, *outputs;  /* of one row's product */
    struct ranked_token *ranking;
};

static struct reference_backend *reference_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct reference_backend, host.base);
}

static uint32_t query_width(const struct backend_shape *shape)
{
    return shape->query_heads * shape->head_size;
}

static double *residual_row(const struct reference_backend *self, uint32_t row)
{
    return self->residual + (size_t)row * self->host.shape.hidden_size;
}

static const struct linear *load_linear(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources)
{
    struct host_backend *host = host_backend_of(backend);
    size_t outputs = 0, inputs = sources[0].weight.columns;
    for (uint32_t i = 0; i < linear_source_count(kind); i++)
        outputs += sources[i].weight.rows;
    struct linear *linear = host_backend_alloc(host, 1, sizeof *linear);
    float *weights = host_backend_alloc(host, outputs * inputs, sizeof(float));
    float *biases = host_backend_alloc(host, outputs, sizeof(float));
    if (host->out_of_memory) return NULL;
    *linear = (struct linear){(uint32_t)outputs, (uint32_t)inputs, weights, biases};

    for (uint32_t i = 0; i < linear_source_count(kind); i++) {
        const struct tensor *weight = &sources[i].weight, *bias = &sources[i].bias;
        for (size_t j = 0; j < weight->rows * inputs; j++)
            *weights++ = dtype_round(SLUICE_BF16, dtype_load(weight->data, weight->dtype, j));
        for (size_t j = 0; j < weight->rows; j++)
            *biases++ = bias->data ? dtype_load(bias->data, bias->dtype, j) : 0;
    }
    return linear;
}

/* inputs = rms_norm(x[row]) */
static void normalise(struct reference_backend *self, uint32_t row, const struct norm *norm)
{
    const struct backend_shape *shape = &self->host.shape;
    const double *x = residual_row(self, row);
    double squares = 0;
    for (uint32_t i = 0; i < shape->hidden_size; i++)
        squares += x[i] * x[i];
    double root = sqrt(squares / shape->hidden_size + shape->norm_epsilon);
    for (uint32_t i = 0; i < shape->hidden_size; i++)
        self->inputs[i] = x[i] / root * host_norm_gains(norm)[i];
}

/* outputs = linear(inputs) */
static void multiply(struct reference_backend *self, const struct linear *linear)
{
    for (size_t i = 0; i < linear->outputs; i++) {
        double sum = linear->biases[i];
        for (size_t j = 0; j < linear->inputs; j++)
            sum += linear->weights[i * linear->inputs + j] * self->inputs[j];
        self->outputs[i] = sum;
    }
}

/* x[row] += linear(inputs) */
static void add_product(struct reference_backend *self, uint32_t row, const struct linear *linear)
{
    multiply(self, linear);
    for (uint32_t i = 0; i < linear->outputs; i++)
        residual_row(self, row)[i] += self->outputs[i];
}

static void rotate(const struct backend_shape *shape, double *head, uint32_t position)
{
    uint32_t half = shape->head_size / 2;
    for (uint32_t i = 0; i < half; i++) {
        double angle = (float)position * shape->rope_frequencies[i];
        double first = head[i], second = head[i + half];
        head[i] = first * cos(angle) - second * sin(angle);
        head[i + half] = second * cos(angle) + first * sin(angle);
    }
}

static void embed(struct backend *backend, const struct linear *table)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++)
        for (size_t i = 0; i < table->inputs; i++)
            residual_row(self, row)[i] =
                table->weights[(size_t)self->host.tokens[row] * table->inputs + i];
}

static void project_qkv(struct backend *backend, uint32_t layer, const struct norm *norm,
                        const struct linear *qkv)
{
    struct reference_backend *self = reference_of(backend);
    const struct backend_shape *shape = &self->host.shape;
    size_t width = query_width(shape), kv_width = (size_t)shape->kv_heads * shape->head_size;
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        normalise(self, row, norm);
        multiply(self, qkv);
        for (size_t head = 0; head < shape->query_heads + shape->kv_heads; head++)
            rotate(shape, self->outputs + head * shape->head_size, self->host.positions[row]);
        for (size_t i = 0; i < width; i++)
            self->queries[row * width + i] = (float)self->outputs[i];
        for (size_t i = 0; i < 2 * kv_width; i++)
            self->keys_values[i] = (float)self->outputs[width + i];
        struct sluice_kv_write write = {
            .format = self->host.format,
            .pages = host_backend_pages(&self->host, layer),
            .row_count = 1,
            .keys = {self->keys_values, SLUICE_FP32, 0, shape->head_size},
            .values = {self->keys_values + kv_width, SLUICE_FP32, 0, shape->head_size},
            .slots = &self->host.kv_slots[row],
        };
        CHECK(backend->device->ops->write_kv(backend->device, &write));
    }
}

static void attend(struct backend *backend, uint32_t layer)
{
    struct reference_backend *self = reference_of(backend);
    size_t width = query_width(&self->host.shape);
    host_backend_attend(&self->host, layer, self->queries, width, self->attended, width);
}

static void project_attention(struct backend *backend, const struct linear *output)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        for (size_t i = 0; i < output->inputs; i++)
            self->inputs[i] = self->attended[(size_t)row * output->inputs + i];
        add_product(self, row, output);
    }
}

static void mlp(struct backend *backend, const struct norm *norm, const struct linear *gate_up,
                const struct linear *down)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        normalise(self, row, norm);
        multiply(self, gate_up);
        for (uint32_t i = 0; i < down->inputs; i++) {
            double gate = self->outputs[i], up = self->outputs[down->inputs + i];
            self->inputs[i] = gate / (1 + exp(-gate)) * up;
        }
        add_product(self, row, down);
    }
}

static void sample(struct backend *backend, const struct norm *norm, const struct linear *head)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t i = 0; i < self->host.step->output_count; i++) {
        normalise(self, self->host.step->outputs[i].row, norm);
        multiply(self, head);
        reference_answer(&self->host, i, self->outputs, self->ranking);
    }
}

static bool allocate_activations(struct reference_backend *self)
{
    struct host_backend *host = &self->host;
    const struct backend_shape *shape = &host->shape;
    size_t rows = host->limits.max_rows, width = query_width(shape);
    size_t widest = MAX(MAX(3 * width, 2 * (size_t)shape->mlp_size),
                        MAX(shape->hidden_size, shape->vocab_size));
    self->residual = host_backend_alloc(host, rows * shape->hidden_size, sizeof(double));
    self->queries = host_backend_alloc(host, rows * width, sizeof(float));
    self->attended = host_backend_alloc(host, rows * width, sizeof(float));
    self->keys_values = host_backend_alloc(host, 2 * width, sizeof(float));
    self->inputs = host_backend_alloc(host, widest, sizeof(double));
    self->outputs = host_backend_alloc(host, widest, sizeof(double));
    self->ranking = host_backend_alloc(host, shape->vocab_size, sizeof *self->ranking);
    return !host->out_of_memory;
}

struct backend *reference_backend_create(struct sluice_device *device,
                                         const struct backend_options *options)
{
    static const struct backend_ops ops = {
        HOST_BACKEND_OPS, .load_linear = load_linear,
        .embed = embed,   .project_qkv = project_qkv,
        .attend = attend, .project_attention = project_attention,
        .mlp = mlp,       .sample = sample,
    };
    struct reference_backend *self = calloc(1, sizeof *self);
    if (!self) {
        error_set(&device->error, "out of memory");
        return NULL;
    }
    if (host_backend_init(&self->host, &ops, device, options) && allocate_activations(self))
        return &self->host.base;
    host_backend_destroy(&self->host.base);
    return NULL;
}
