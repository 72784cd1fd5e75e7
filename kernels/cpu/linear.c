#include "kernels/cpu/linear.h"

enum { TASKS_PER_THREAD = 16 };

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
    return (struct linear){.panel_count = panels,
                           .depth_blocks = blocks_for(sources[0].weight.columns)};
}

size_t linear_bytes(const struct linear *linear)
{
    return linear->panel_count *
           (linear->depth_blocks * sizeof(struct block) + BLOCK_SIZE * sizeof(float));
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

/* A block's depth of one row as bf16. Leaves what lies past the row's end. */
static void read_depths(const struct tensor *weight, size_t row, size_t first, uint16_t *values)
{
    size_t count = MIN(BLOCK_SIZE, weight->columns - first), index = row * weight->columns + first;
    if (weight->dtype == SLUICE_BF16 && count == BLOCK_SIZE) {
        memcpy(values, (const char *)weight->data + index * 2, BLOCK_SIZE * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++)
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
    struct block *blocks = job->linear->blocks + (size_t)panel * job->linear->depth_blocks;
    for (size_t block = 0; block < job->linear->depth_blocks; block++) {
        for (uint32_t column = 0; column < BLOCK_SIZE; column++) {
            uint16_t values[BLOCK_SIZE] = {0};
            if (sources[column])
                read_depths(&sources[column]->weight, rows[column], block * BLOCK_SIZE, values);
            for (uint32_t depth = 0; depth < BLOCK_SIZE; depth += 2)
                memcpy(&blocks[block].values[block_index(SLUICE_BF16, depth, column)],
                       &values[depth], 2 * sizeof *values);
        }
    }
}

void linear_pack(const struct cpu_device *device, struct linear *linear, void *memory,
                 enum linear_kind kind, const struct linear_source *sources)
{
    linear->blocks = memory;
    linear->biases = (void *)(linear->blocks + (size_t)linear->panel_count * linear->depth_blocks);
    struct pack_job job = {linear, kind, sources};
    workers_run(device->workers, linear->panel_count, pack_panel, &job);
}

void linear_unpack_row(const struct linear *linear, uint32_t output, float *values)
{
    const struct block *panel = linear->blocks + (size_t)output / BLOCK_SIZE * linear->depth_blocks;
    for (size_t i = 0; i < linear->depth_blocks * BLOCK_SIZE; i++) {
        size_t index = block_index(SLUICE_BF16, i % BLOCK_SIZE, output % BLOCK_SIZE);
        values[i] = bf16_to_float(panel[i / BLOCK_SIZE].values[index]);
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
