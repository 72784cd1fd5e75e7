/* The CPU backend's memory: its weights and activations. */
#include "kernels/cpu/backend.h"

#include <stdlib.h>

#include "kernels/cpu/forward.h"
#include "kernels/cpu/pack.h"
#include "kernels/host/memory.h"

enum { ARENA_BYTES = 32 * HUGE_PAGE_BYTES };

static char *take_from_arena(struct cpu_backend *self, size_t bytes)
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

static struct linear *load_each(struct cpu_backend *self, size_t count, enum linear_kind kind,
                                const struct linear_source *sources)
{
    struct linear sizes = linear_measure(self->device->kernels->plain_format, kind, sources);
    struct linear *linears = host_backend_alloc(&self->host, count, sizeof *linears);
    char *memory = take_from_arena(self, count * linear_bytes(&sizes));
    if (!linears || !memory) return NULL;
    for (size_t i = 0; i < count; i++) {
        linears[i] = sizes;
        linear_pack(self->device, &linears[i], memory + i * linear_bytes(&sizes), kind,
                    sources + i * linear_source_count(kind));
    }
    return linears;
}

static const struct linear *load_linear(struct backend *backend, enum linear_kind kind,
                                        const struct linear_source *sources)
{
    return load_each(cpu_backend_of(backend), 1, kind, sources);
}

static const struct experts *load_experts(struct backend *backend, enum linear_kind kind,
                                          const struct linear_source *sources)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    return (const struct experts *)load_each(self, self->host.shape.experts.count, kind, sources);
}

static struct activations allocate_rows(struct host_backend *host, size_t rows, uint32_t width)
{
    /* Rows an odd number of blocks apart do not compete for the same cache sets. */
    size_t padded = ROUND_UP(width, BLOCK_SIZE), stride = padded | BLOCK_SIZE;
    float *values = host_backend_alloc(host, rows * stride, sizeof(float));
    for (size_t row = 0; values && width < padded && row < rows; row++)
        memset(values + row * stride + width, 0, (padded - width) * sizeof(float));
    return (struct activations){values, stride};
}

/* Room for the step's rows at one width, or for the experts' seats at another. */
static void *allocate_operands(struct host_backend *host, uint32_t row_width, size_t seats,
                               uint32_t seat_width)
{
    size_t for_rows = operands_bytes(host->limits.max_rows, blocks_for(row_width));
    size_t for_seats = operands_bytes(seats, blocks_for(seat_width));
    return host_backend_alloc(host, MAX(for_rows, for_seats), 1);
}

static bool allocate_activations(struct cpu_backend *self)
{
    struct host_backend *host = &self->host;
    const struct backend_shape *shape = &host->shape;
    const struct expert_shape *experts = &shape->experts;
    size_t rows = host->limits.max_rows, routes = rows * experts->per_token;
    size_t seats = routes + experts->count * (MOST_TILE_ROWS - 1);
    uint32_t hidden = shape->hidden_size, query_width = shape->query_heads * shape->head_size;

    self->residual = allocate_rows(host, rows, hidden);
    self->qkv = allocate_rows(host, rows, query_width + 2 * shape->kv_heads * shape->head_size);
    self->attended = allocate_rows(host, rows, query_width);
    self->logits = allocate_rows(host, MIN(rows, LOGIT_ROWS), shape->vocab_size);
    self->normed = allocate_rows(host, self->device->threads, hidden);
    self->gated = allocate_rows(host, MAX(rows, seats), MAX(shape->mlp_size, experts->mlp_size));
    self->outputs = allocate_rows(host, MAX(rows, seats), hidden);
    for (size_t kind = 0; kind < LAYER_KIND_COUNT; kind++)
        if (has_layers(shape, kind))
            self->rotations[kind] =
                host_backend_alloc(host, rows * shape->head_size, sizeof(float));
    self->inputs = allocate_operands(host, MAX(MAX(hidden, query_width), shape->mlp_size), seats,
                                     MAX(hidden, experts->mlp_size));
    if (experts->count > 0) {
        self->router_logits = allocate_rows(host, rows, experts->count);
        self->routes = host_backend_alloc(host, routes, sizeof *self->routes);
        self->products = host_backend_alloc(host, experts->count, sizeof *self->products);
    }
    self->samplers = host_backend_alloc(host, self->device->threads, sizeof *self->samplers);
    for (uint32_t i = 0; self->samplers && i < self->device->threads; i++)
        sampler_init(&self->samplers[i], host, self->device->kernels);
    return !host->out_of_memory;
}

struct backend *cpu_backend_create(struct sluice_device *device,
                                   const struct backend_options *options)
{
    static const struct backend_ops ops = {
        HOST_BACKEND_OPS,
        .load_linear = load_linear,
        .load_experts = load_experts,
        .embed = cpu_forward_embed,
        .project_qkv = cpu_forward_project_qkv,
        .attend = cpu_forward_attend,
        .project_attention = cpu_forward_project_attention,
        .mlp = cpu_forward_mlp,
        .experts = cpu_forward_experts,
        .sample = cpu_forward_sample,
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
