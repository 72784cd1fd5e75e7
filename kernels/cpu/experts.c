/* The experts' sublayer. Rows are grouped by expert, so each expert's weights are read once. */
#include "kernels/cpu/forward.h"
#include "kernels/cpu/multiply.h"

struct job {
    const struct cpu_backend *self;
    const struct expert_weights *weights;
};

static struct route *routes_of(const struct cpu_backend *self, size_t row)
{
    return self->routes + row * self->host.shape.experts.per_token;
}

/* An insertion sort of the best few. Until the softmax, a route's weight is its logit. */
static void choose_experts(struct route *routes, const struct expert_shape *shape,
                           const float *logits)
{
    for (uint32_t expert = 0; expert < shape->count; expert++) {
        uint32_t place = MIN(expert, shape->per_token);
        for (; place > 0 && logits[expert] > routes[place - 1].weight; place--)
            if (place < shape->per_token) routes[place] = routes[place - 1];
        if (place < shape->per_token)
            routes[place] = (struct route){.expert = expert, .weight = logits[expert]};
    }
}

static void route_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct expert_shape *shape = &job->self->host.shape.experts;
    const float *logits = row_of(&job->self->router_logits, row);
    struct route *routes = routes_of(job->self, row);
    choose_experts(routes, shape, logits);

    float largest = routes[0].weight, total = 0;
    for (uint32_t i = 0; i < shape->count; i++) {
        if (!isfinite(logits[i])) total = NAN;
        if (shape->softmax_over_all) total += expf(logits[i] - largest);
    }
    for (uint32_t i = 0; i < shape->per_token; i++) {
        routes[i].weight = expf(routes[i].weight - largest);
        if (!shape->softmax_over_all) total += routes[i].weight;
    }
    for (uint32_t i = 0; i < shape->per_token; i++)
        routes[i].weight /= total;
}

/* Seats the routes, from a new tile for each expert that has any, and starts a product for each of
 * those. Returns how many there are. */
static uint32_t group_by_expert(const struct cpu_backend *self, const struct experts *gate_up)
{
    const struct backend_shape *shape = &self->host.shape;
    size_t route_count = (size_t)self->host.step->row_count * shape->experts.per_token;
    uint32_t seats[MAX_EXPERTS]; /* first how many each expert has, then its next */
    memset(seats, 0, shape->experts.count * sizeof *seats);
    for (size_t i = 0; i < route_count; i++)
        seats[self->routes[i].expert]++;

    uint32_t product_count = 0, first_seat = 0;
    for (uint32_t expert = 0; expert < shape->experts.count; expert++) {
        uint32_t rows = seats[expert];
        if (rows == 0) continue;
        self->products[product_count++] = (struct product){
            .kind = PRODUCT_GATE,
            .linear = linears_of(gate_up) + expert,
            .rows = inputs_for(self, linears_of(gate_up) + expert),
            .first_row = first_seat,
            .row_count = rows,
            .floats = self->gated.values,
            .stride = self->gated.stride,
            .gating = shape->gating,
        };
        seats[expert] = first_seat;
        first_seat += ROUND_UP(rows, MOST_TILE_ROWS);
    }
    for (size_t i = 0; i < route_count; i++)
        self->routes[i].seat = seats[self->routes[i].expert]++;
    return product_count;
}

static void store_at_seat(const struct cpu_backend *self, const struct experts *experts,
                          struct route route, const float *values)
{
    self->device->kernels->store_row(inputs_for(self, linears_of(experts) + route.expert),
                                     route.seat, values);
}

static void seat_row(const void *context, uint32_t row, uint32_t thread)
{
    const struct job *job = context;
    const struct cpu_backend *self = job->self;
    const float *normed =
        cpu_forward_normalise(self, row_of(&self->residual, row), job->weights->norm, thread);
    for (uint32_t i = 0; i < self->host.shape.experts.per_token; i++)
        store_at_seat(self, job->weights->gate_up, routes_of(self, row)[i], normed);
}

static void store_gated_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct cpu_backend *self = job->self;
    for (uint32_t i = 0; i < self->host.shape.experts.per_token; i++) {
        struct route route = routes_of(self, row)[i];
        store_at_seat(self, job->weights->down, route, row_of(&self->gated, route.seat));
    }
}

static void combine_row(const void *context, uint32_t row, uint32_t thread)
{
    (void)thread;
    const struct cpu_backend *self = ((const struct job *)context)->self;
    float *residual = row_of(&self->residual, row);
    for (uint32_t i = 0; i < self->host.shape.experts.per_token; i++) {
        struct route route = routes_of(self, row)[i];
        const float *output = row_of(&self->outputs, route.seat);
        for (uint32_t j = 0; j < self->host.shape.hidden_size; j++)
            residual[j] += route.weight * output[j];
    }
}

void cpu_forward_experts(struct backend *backend, const struct expert_weights *weights)
{
    struct cpu_backend *self = cpu_backend_of(backend);
    struct workers *workers = self->device->workers;
    struct job job = {self, weights};
    uint32_t rows = self->host.step->row_count;

    cpu_forward_project(self, weights->norm, weights->router, &self->router_logits);
    workers_run(workers, rows, route_row, &job);
    uint32_t count = group_by_expert(self, weights->gate_up);
    workers_run(workers, rows, seat_row, &job);
    cpu_multiply(self->device, self->products, count);

    workers_run(workers, rows, store_gated_row, &job);
    for (struct product *product = self->products; product < self->products + count; product++) {
        ptrdiff_t expert = product->linear - linears_of(weights->gate_up);
        product->kind = PRODUCT_STORE;
        product->linear = linears_of(weights->down) + expert;
        product->rows = inputs_for(self, product->linear);
        product->floats = self->outputs.values;
        product->stride = self->outputs.stride;
    }
    cpu_multiply(self->device, self->products, count);
    workers_run(workers, rows, combine_row, &job);
}
