#include "kernels/cpu/multiply.h"

enum { TASKS_PER_THREAD = 16, LEAST_TASK_ROWS = 4 * MOST_TILE_ROWS };

/* Tasks are numbered by product, panel and part of the rows. */
struct job {
    const struct cpu_kernels *kernels;
    const struct product *products;
    uint32_t panels, parts, part_rows;
};

static void multiply_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    const struct product *product = &job->products[task / job->parts / job->panels];
    uint32_t skipped = task % job->parts * job->part_rows;
    if (skipped >= product->row_count) return;
    job->kernels->multiply_panel(product, task / job->parts % job->panels,
                                 product->first_row + skipped,
                                 MIN(job->part_rows, product->row_count - skipped));
}

void cpu_multiply(const struct cpu_device *device, const struct product *products, uint32_t count)
{
    uint32_t panels = products[0].linear->panel_count, rows = 1;
    for (uint32_t i = 0; i < count; i++)
        rows = MAX(rows, products[i].row_count);
    /* Threads divide panels, and rows too where there are few panels for each. Never the depth. */
    uint32_t parts = DIVIDE_UP(TASKS_PER_THREAD * device->threads, MAX(count * panels, 1));
    uint32_t part_rows = ROUND_UP(DIVIDE_UP(rows, parts), LEAST_TASK_ROWS);
    struct job job = {device->kernels, products, panels, DIVIDE_UP(rows, part_rows), part_rows};
    workers_run(device->workers, count * panels * job.parts, multiply_task, &job);
}
