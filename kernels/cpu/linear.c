#include "kernels/cpu/linear.h"

enum { TASKS_PER_THREAD = 16 };

_Static_assert(BACKEND_WIDTH_UNIT % STRIP_DEPTH == 0, "a row of weights is whole strips");

struct pack_job {
    const struct linear *linear;
    enum linear_kind kind;
    const struct linear_source *sources;
};

struct product_job {
    const struct cpu_kernels *kernels;
    const struct product *product;
    uint32_t task_rows, tasks_per_panel;
};

struct linear linear_measure(enum linear_kind kind, const struct linear_source *sources)
{
    uint32_t outputs = 0;
    for (uint32_t i = 0; i < linear_source_count(kind); i++)
        outputs += sources[i].weight.rows;
    /* A gated product fills whole blocks of the operands that follow it. */
    uint32_t panels = kind == LINEAR_GATED ? 2 * blocks_for(outputs / 2) : blocks_for(outputs);
    uint32_t depth_blocks = blocks_for(sources[0].weight.columns);
    /* Planes an odd number of strips apart do not compete for the same cache sets. */
    return (struct linear){.panel_count = panels,
                           .depth_blocks = depth_blocks,
                           .plane_strips = (size_t)panels * depth_blocks | 1};
}

size_t linear_bytes(const struct linear *linear)
{
    return STRIPS * linear->plane_strips * sizeof(struct strip) +
           (size_t)linear->panel_count * BLOCK_SIZE * sizeof(float);
}

/* The source and row that a packed output comes from; NULL for padding. */
static const struct linear_source *find_source(const struct pack_job *job, uint32_t output,
                                               uint32_t *row)
{
    if (job->kind == LINEAR_GATED) {
        const struct linear_source *source = &job->sources[output / GATED_OUTPUTS % 2];
        *row = output / BLOCK_SIZE * GATED_OUTPUTS + output % GATED_OUTPUTS;
        return *row < source->weight.rows ? source : NULL;
    }
    *row = output;
    for (uint32_t i = 0; i < linear_source_count(job->kind); i++) {
        if (*row < job->sources[i].weight.rows) return &job->sources[i];
        *row -= job->sources[i].weight.rows;
    }
    return NULL;
}

/* A strip's depth of one row as bf16, unless that lies past the row's end. */
static void read_depths(const struct tensor *weight, size_t row, size_t first, uint16_t *values)
{
    size_t index = row * weight->columns + first;
    if (first >= weight->columns) return;
    if (weight->dtype == SLUICE_BF16) {
        memcpy(values, (const char *)weight->data + index * 2, STRIP_DEPTH * sizeof *values);
        return;
    }
    for (size_t i = 0; i < STRIP_DEPTH; i++)
        values[i] = bf16_from_float(dtype_load(weight->data, weight->dtype, index + i));
}

static void pack_panel(const void *context, uint32_t panel, uint32_t thread)
{
    (void)thread;
    const struct pack_job *job = context;
    const struct linear_source *sources[BLOCK_SIZE];
    uint32_t rows[BLOCK_SIZE];
    for (uint32_t i = 0; i < BLOCK_SIZE; i++) {
        sources[i] = find_source(job, panel * BLOCK_SIZE + i, &rows[i]);
        const struct tensor *bias = sources[i] ? &sources[i]->bias : NULL;
        job->linear->biases[(size_t)panel * BLOCK_SIZE + i] =
            bias && bias->data ? dtype_load(bias->data, bias->dtype, rows[i]) : 0;
    }
    for (size_t first = 0; first < job->linear->depth_blocks * BLOCK_SIZE; first += STRIP_DEPTH) {
        struct strip *strip = linear_strip(job->linear, panel, first);
        for (uint32_t column = 0; column < BLOCK_SIZE; column++) {
            uint16_t values[STRIP_DEPTH] = {0};
            if (sources[column]) read_depths(&sources[column]->weight, rows[column], first, values);
            for (uint32_t depth = 0; depth < STRIP_DEPTH; depth += 2)
                memcpy(&strip->values[block_index(SLUICE_BF16, depth, column)], &values[depth],
                       2 * sizeof *values);
        }
    }
}

void linear_pack(const struct cpu_device *device, struct linear *linear, void *memory,
                 enum linear_kind kind, const struct linear_source *sources)
{
    linear->strips = memory;
    linear->biases = (void *)(linear->strips + STRIPS * linear->plane_strips);
    struct pack_job job = {linear, kind, sources};
    workers_run(device->workers, linear->panel_count, pack_panel, &job);
}

void linear_unpack_row(const struct linear *linear, uint32_t output, float *values)
{
    for (size_t i = 0; i < linear->depth_blocks * BLOCK_SIZE; i++) {
        size_t index = block_index(SLUICE_BF16, i % STRIP_DEPTH, output % BLOCK_SIZE);
        values[i] = bf16_to_float(linear_strip(linear, output / BLOCK_SIZE, i)->values[index]);
    }
}

static void multiply_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct product_job *job = context;
    uint32_t first_row = task % job->tasks_per_panel * job->task_rows;
    job->kernels->multiply_panel(job->product, task / job->tasks_per_panel, first_row,
                                 MIN(job->task_rows, job->product->row_count - first_row));
}

void linear_multiply(const struct cpu_device *device, const struct product *product)
{
    /* Threads divide panels, and rows too where there are few panels for each. Never the depth. */
    uint32_t panels = product->linear->panel_count, rows = product->row_count;
    uint32_t parts = DIVIDE_UP(TASKS_PER_THREAD * device->threads, panels);
    uint32_t task_rows = ROUND_UP(DIVIDE_UP(rows, parts), 4 * MOST_TILE_ROWS);
    struct product_job job = {device->kernels, product, task_rows, DIVIDE_UP(rows, task_rows)};
    workers_run(device->workers, panels * job.tasks_per_panel, multiply_task, &job);
}
