/* The reference's sublayers, one row at a time. */
#include "kernels/reference/backend.h"

#include "base/check.h"
#include "kernels/dtype.h"
#include "kernels/host/backend.h"
#include "kernels/reference/linear.h"
#include "kernels/reference/sampler.h"

struct reference_backend {
    struct host_backend host;
    double *residual;      /* [row, hidden_size] */
    float *qkv, *attended; /* [row, heads, head_size] */
    /* Of one row, each as wide as any product. */
    double *inputs, *inner, *outputs, *router_logits;
    struct ranked_token *ranking;
};

static struct reference_backend *reference_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct reference_backend, host.base);
}

static size_t query_width(const struct backend_shape *shape)
{
    return (size_t)shape->query_heads * shape->head_size;
}

static size_t qkv_width(const struct backend_shape *shape)
{
    return (size_t)(shape->query_heads + 2 * shape->kv_heads) * shape->head_size;
}

static struct sluice_rows qkv_heads(const struct reference_backend *self, size_t first_head)
{
    const struct backend_shape *shape = &self->host.shape;
    return (struct sluice_rows){self->qkv + first_head * shape->head_size, SLUICE_FP32,
                                qkv_width(shape), shape->head_size};
}

static double *residual_row(const struct reference_backend *self, uint32_t row)
{
    return self->residual + (size_t)row * self->host.shape.hidden_size;
}

/* Does nothing without a norm. */
static void normalise(const struct reference_backend *self, double *values, uint32_t count,
                      const struct vector *norm)
{
    if (!norm) return;
    double squares = 0;
    for (uint32_t i = 0; i < count; i++)
        squares += values[i] * values[i];
    double root = sqrt(squares / count + self->host.shape.norm_epsilon);
    for (uint32_t i = 0; i < count; i++)
        values[i] *= host_vector_values(norm)[i] / root;
}

/* inputs = norm(x[row]) */
static void read_residual(struct reference_backend *self, uint32_t row, const struct vector *norm)
{
    uint32_t width = self->host.shape.hidden_size;
    memcpy(self->inputs, residual_row(self, row), width * sizeof(double));
    normalise(self, self->inputs, width, norm);
}

/* x[row] += weight * norm(outputs) */
static void add_outputs(struct reference_backend *self, uint32_t row, const struct vector *norm,
                        double weight)
{
    normalise(self, self->outputs, self->host.shape.hidden_size, norm);
    for (uint32_t i = 0; i < self->host.shape.hidden_size; i++)
        residual_row(self, row)[i] += weight * self->outputs[i];
}

static void rotate(const struct rope_table *rope, double *head, uint32_t half, uint32_t position)
{
    for (uint32_t i = 0; i < half; i++) {
        double angle = (float)position * rope->frequencies[i];
        double first = head[i], second = head[i + half];
        head[i] = (first * cos(angle) - second * sin(angle)) * rope->scale;
        head[i + half] = (second * cos(angle) + first * sin(angle)) * rope->scale;
    }
}

static void embed(struct backend *backend, const struct linear *table)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        const float *weights = table->weights + (size_t)self->host.tokens[row] * table->inputs;
        for (size_t i = 0; i < table->inputs; i++)
            residual_row(self, row)[i] = (double)weights[i] * self->host.shape.embedding_scale;
    }
}

static void project_qkv(struct backend *backend, uint32_t layer,
                        const struct attention_weights *weights)
{
    struct reference_backend *self = reference_of(backend);
    const struct backend_shape *shape = &self->host.shape;
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        read_residual(self, row, weights->norm);
        reference_multiply(weights->qkv, self->inputs, self->outputs);
        for (size_t head = 0; head < shape->query_heads + shape->kv_heads; head++) {
            double *values = self->outputs + head * shape->head_size;
            normalise(self, values, shape->head_size,
                      head < shape->query_heads ? weights->query_norm : weights->key_norm);
            rotate(&shape->rope[shape->layer_kinds[layer]], values, shape->head_size / 2,
                   self->host.positions[row]);
        }
        for (size_t i = 0; i < qkv_width(shape); i++)
            self->qkv[row * qkv_width(shape) + i] = (float)self->outputs[i];
    }
    struct sluice_kv_write write = host_backend_kv_write(&self->host, layer);
    write.keys = qkv_heads(self, shape->query_heads);
    write.values = qkv_heads(self, shape->query_heads + shape->kv_heads);
    CHECK(backend->device->ops->write_kv(backend->device, &write));
}

static void attend(struct backend *backend, uint32_t layer, const struct attention_weights *weights)
{
    struct reference_backend *self = reference_of(backend);
    const struct backend_shape *shape = &self->host.shape;
    struct sluice_rows attended = {self->attended, SLUICE_FP32, query_width(shape),
                                   shape->head_size};
    host_backend_attend(&self->host, layer, weights->sinks, qkv_heads(self, 0), attended);
}

static void project_attention(struct backend *backend, const struct attention_weights *weights)
{
    struct reference_backend *self = reference_of(backend);
    size_t width = query_width(&self->host.shape);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        for (size_t i = 0; i < width; i++)
            self->inputs[i] = self->attended[row * width + i];
        reference_multiply(weights->output, self->inputs, self->outputs);
        add_outputs(self, row, weights->output_norm, 1);
    }
}

static double join(struct gating gating, double gate, double up)
{
    if (gating.function == GATE_SILU) return gate / (1 + exp(-gate)) * up;
    if (gating.function == GATE_GELU_TANH)
        return gate * (1 + tanh(sqrt(2 / M_PI) * (gate + 0.044715 * pow(gate, 3)))) / 2 * up;
    if (gate > gating.limit) gate = gating.limit;
    if (fabs(up) > gating.limit) up = copysign(gating.limit, up);
    return gate / (1 + exp(-1.702 * gate)) * (up + 1);
}

/* outputs = down(gating(gate_up(inputs))) */
static void run_mlp(struct reference_backend *self, const struct linear *gate_up,
                    const struct linear *down)
{
    reference_multiply(gate_up, self->inputs, self->inner);
    for (uint32_t i = 0; i < down->inputs; i++)
        self->inner[i] =
            join(self->host.shape.gating, self->inner[i], self->inner[down->inputs + i]);
    reference_multiply(down, self->inner, self->outputs);
}

static void mlp(struct backend *backend, const struct mlp_weights *weights)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        read_residual(self, row, weights->norm);
        run_mlp(self, weights->gate_up, weights->down);
        add_outputs(self, row, weights->output_norm, 1);
    }
}

/* Ranks the experts, and returns what their weights are divided by. */
static double rank_experts(struct reference_backend *self)
{
    const struct expert_shape *shape = &self->host.shape.experts;
    bool is_finite = reference_rank(self->ranking, self->router_logits, shape->count);
    double total = is_finite ? 0 : NAN;
    for (uint32_t i = 0; i < (shape->softmax_over_all ? shape->count : shape->per_token); i++)
        total += self->ranking[i].weight;
    return total;
}

static void experts(struct backend *backend, const struct expert_weights *weights)
{
    struct reference_backend *self = reference_of(backend);
    for (uint32_t row = 0; row < self->host.step->row_count; row++) {
        read_residual(self, row, weights->norm);
        reference_multiply(weights->router, self->inputs, self->router_logits);
        double total = rank_experts(self);
        for (uint32_t i = 0; i < self->host.shape.experts.per_token; i++) {
            uint32_t expert = self->ranking[i].token;
            run_mlp(self, reference_expert(weights->gate_up, expert),
                    reference_expert(weights->down, expert));
            add_outputs(self, row, NULL, self->ranking[i].weight / total);
        }
    }
}

static void sample(struct backend *backend, const struct vector *norm, const struct linear *head)
{
    struct reference_backend *self = reference_of(backend);
    double cap = self->host.shape.logit_softcap;
    for (uint32_t i = 0; i < self->host.step->output_count; i++) {
        read_residual(self, self->host.step->outputs[i].row, norm);
        reference_multiply(head, self->inputs, self->outputs);
        for (uint32_t token = 0; cap > 0 && token < head->outputs; token++)
            self->outputs[token] = cap * tanh(self->outputs[token] / cap);
        reference_answer(&self->host, i, self->outputs, self->ranking);
    }
}

static bool allocate_activations(struct reference_backend *self)
{
    struct host_backend *host = &self->host;
    const struct backend_shape *shape = &host->shape;
    size_t rows = host->limits.max_rows, choices = MAX(shape->vocab_size, shape->experts.count);
    size_t gate_up_width = 2 * (size_t)MAX(shape->mlp_size, shape->experts.mlp_size);
    size_t widest = MAX(MAX(qkv_width(shape), gate_up_width), MAX(shape->hidden_size, choices));
    self->residual = host_backend_alloc(host, rows * shape->hidden_size, sizeof(double));
    self->qkv = host_backend_alloc(host, rows * qkv_width(shape), sizeof(float));
    self->attended = host_backend_alloc(host, rows * query_width(shape), sizeof(float));
    self->inputs = host_backend_alloc(host, widest, sizeof(double));
    self->inner = host_backend_alloc(host, widest, sizeof(double));
    self->outputs = host_backend_alloc(host, widest, sizeof(double));
    self->router_logits = host_backend_alloc(host, widest, sizeof(double));
    self->ranking = host_backend_alloc(host, choices, sizeof *self->ranking);
    return !host->out_of_memory;
}

struct backend *reference_backend_create(struct sluice_device *device,
                                         const struct backend_options *options)
{
    static const struct backend_ops ops = {
        HOST_BACKEND_OPS,
        .load_linear = reference_load_linear,
        .load_experts = reference_load_experts,
        .embed = embed,
        .project_qkv = project_qkv,
        .attend = attend,
        .project_attention = project_attention,
        .mlp = mlp,
        .experts = experts,
        .sample = sample,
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
