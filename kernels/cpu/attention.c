/* Shares a plan's work among the threads, and folds the partials of splits that ran apart. */
#include "kernels/cpu/attention.h"

#include <stdlib.h>

#include "kernels/cpu/device.h"
#include "kernels/host/memory.h"

enum {
    PREFILL_QUERIES = 8 * MOST_TILE_ROWS, /* that share one reading of the keys */
    DECODE_ROWS = 4,
    TASKS_PER_THREAD = 4,
};

static const struct split_grid cpu_grid = {KEY_TILE, 8 * KEY_TILE, 16};

struct cpu_plan {
    struct sluice_plan base;
    float *partials; /* [partial row, head]: maximum, sum, accumulator */
    /* For each thread, twice `most_queries` softmaxes and as many padded accumulators. */
    uint32_t most_queries;
    struct softmax *softmaxes;
    float *accumulators;
    char *queries; /* for each thread */
};

struct job {
    const struct cpu_plan *plan;
    const struct plan_list *list;
    const struct sluice_input *input;
    const struct sluice_output *output; /* to attend */
    const struct sluice_state *state;   /* to accumulate */
    struct key_range keys;              /* to accumulate */
};

static struct cpu_plan *cpu_plan_of(struct sluice_plan *plan)
{
    return CONTAINER_OF(plan, struct cpu_plan, base);
}

static struct sluice_extent extent_of(const struct sluice_plan *plan)
{
    return (struct sluice_extent){plan->row_count, plan->options.query_heads,
                                  plan->options.format.head_size};
}

static size_t queries_bytes(const struct cpu_plan *plan)
{
    return operands_bytes(plan->most_queries, blocks_for(plan->base.options.format.head_size));
}

static bool allocate_scratch(struct cpu_plan *plan)
{
    struct sluice_device *device = plan->base.device;
    const struct sluice_plan_options *options = &plan->base.options;
    size_t threads = cpu_device_of(device)->threads, count = threads * 2 * plan->most_queries;
    size_t width = ROUND_UP(options->format.head_size, BLOCK_SIZE);
    size_t partial_floats = plan->base.partial_capacity * plan_partial_floats(options);
    plan->partials = host_alloc(device, MAX(partial_floats, 1) * sizeof(float));
    plan->softmaxes = host_alloc(device, count * sizeof *plan->softmaxes);
    plan->accumulators = host_alloc(device, count * width * sizeof(float));
    plan->queries = host_alloc(device, threads * queries_bytes(plan));
    if (!plan->partials || !plan->softmaxes || !plan->accumulators || !plan->queries) return false;
    for (size_t i = 0; i < count; i++)
        plan->softmaxes[i].accumulator = plan->accumulators + i * width;
    return true;
}

struct sluice_plan *cpu_plan_create(struct sluice_device *device,
                                    const struct sluice_plan_options *options)
{
    uint32_t threads = cpu_device_of(device)->threads;
    struct plan_policy policy = {
        .grid = cpu_grid,
        .decode_rows = DECODE_ROWS,
        .prefill_rows = MAX(PREFILL_QUERIES / group_size(options), DECODE_ROWS),
        .shares = threads > 1 ? DIVIDE_UP(TASKS_PER_THREAD * threads, options->format.kv_heads) : 1,
    };
    policy.shared_rows = policy.prefill_rows;
    struct cpu_plan *plan = host_alloc(device, sizeof *plan);
    if (!plan) return NULL;
    *plan = (struct cpu_plan){.most_queries = policy.prefill_rows * group_size(options)};
    if (plan_init(&plan->base, device, options, &policy) && allocate_scratch(plan))
        return &plan->base;
    cpu_plan_destroy(&plan->base);
    return NULL;
}

void cpu_plan_destroy(struct sluice_plan *plan)
{
    struct cpu_plan *self = cpu_plan_of(plan);
    free(self->partials);
    free(self->softmaxes);
    free(self->accumulators);
    free(self->queries);
    plan_release(plan);
    free(self);
}

bool cpu_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch)
{
    plan_fill(plan, batch);
    return true;
}

static struct attention_task task_for(const struct job *job, uint32_t tile, uint32_t kv_head,
                                      struct key_range keys, uint32_t thread)
{
    const struct cpu_plan *plan = job->plan;
    struct softmax *states = plan->softmaxes + (size_t)thread * 2 * plan->most_queries;
    return (struct attention_task){
        .plan = &plan->base,
        .input = job->input,
        .tile = &job->list->tiles[tile],
        .members = job->list == &plan->base.shared
                       ? plan->base.members + job->list->tiles[tile].first_row
                       : NULL,
        .kv_head = kv_head,
        .keys = keys,
        .states = states,
        .partials = states + plan->most_queries,
        .queries = {plan->queries + thread * queries_bytes(plan),
                    .depth_blocks = blocks_for(plan->base.options.format.head_size)},
    };
}

static float *partial_at(const struct cpu_plan *plan, size_t partial_row, size_t head)
{
    const struct sluice_plan_options *options = &plan->base.options;
    return plan->partials + partial_row * plan_partial_floats(options) +
           head * (options->format.head_size + 2);
}

static struct head_keys keys_of_work(const struct job *job, uint32_t index)
{
    uint32_t kv_heads = job->plan->base.options.format.kv_heads;
    if (index / kv_heads == job->list->work_count) return (struct head_keys){0};
    const struct plan_work *work = &job->list->work[index / kv_heads];
    return (struct head_keys){job->list->tiles[work->tile].table_offset, index % kv_heads,
                              work->keys};
}

static void attend_work(const void *context, uint32_t index, uint32_t thread)
{
    const struct job *job = context;
    const struct sluice_plan *plan = &job->plan->base;
    const struct plan_work *work = &job->list->work[index / plan->options.format.kv_heads];
    struct attention_task task =
        task_for(job, work->tile, index % plan->options.format.kv_heads, work->keys, thread);
    task.next = keys_of_work(job, index + 1);
    struct sluice_extent extent = extent_of(plan);
    uint32_t group = group_size(&plan->options), query_count = task.tile->row_count * group;
    for (uint32_t query = 0; query < query_count; query++)
        softmax_reset(&task.states[query], extent.head_size);

    cpu_device_of(plan->device)->kernels->attend(&task);

    for (uint32_t query = 0; query < query_count; query++) {
        const struct softmax *state = &task.states[query];
        uint32_t row = query / group, head = task.kv_head * group + query % group;
        if (work->partial == PLAN_NO_PARTIAL) {
            softmax_finish(state, &extent, task.tile->first_row + row, head, job->output);
            continue;
        }
        uint32_t offset = task.members ? task.members[row].first_partial : row;
        float *partial = partial_at(job->plan, work->partial + offset, head);
        partial[0] = state->maximum;
        partial[1] = state->sum;
        memcpy(partial + 2, state->accumulator, extent.head_size * sizeof(float));
    }
}

/* One task for each decode tile and head. */
static void fold_partials(const void *context, uint32_t index, uint32_t thread)
{
    (void)thread;
    const struct job *job = context;
    struct sluice_extent extent = extent_of(&job->plan->base);
    const struct plan_tile *tile = &job->list->tiles[index / extent.heads];
    uint32_t head = index % extent.heads;
    if (tile->first_partial == PLAN_NO_PARTIAL) return;
    for (uint32_t row = 0; row < tile->row_count; row++) {
        float accumulator[SLUICE_MAX_HEAD_SIZE];
        struct softmax state = {.accumulator = accumulator};
        softmax_reset(&state, extent.head_size);
        for (uint32_t piece = 0; piece < tile->piece_count; piece++) {
            float *partial =
                partial_at(job->plan, tile->first_partial + piece * tile->row_count + row, head);
            softmax_fold(&state, &(struct softmax){partial[0], partial[1], partial + 2},
                         extent.head_size);
        }
        softmax_finish(&state, &extent, tile->first_row + row, head, job->output);
    }
}

bool cpu_attend(struct sluice_plan *plan, const struct sluice_input *input,
                const struct sluice_output *output)
{
    struct workers *workers = cpu_device_of(plan->device)->workers;
    uint32_t kv_heads = plan->options.format.kv_heads;
    struct job job = {.plan = cpu_plan_of(plan), .input = input, .output = output};
    const struct plan_list *lists[] = {&plan->prefill, &plan->shared, &plan->decode};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        job.list = lists[i];
        workers_run(workers, job.list->work_count * kv_heads, attend_work, &job);
    }
    if (plan->decode.work_count + plan->shared.work_count > plan->decode.tile_count)
        workers_run(workers, plan->decode.tile_count * plan->options.query_heads, fold_partials,
                    &job);
    return true;
}

/* Copies the tile's part of the caller's state to the task, or back. */
static void copy_states(const struct attention_task *task, const struct sluice_state *state,
                        bool is_storing)
{
    uint32_t group = group_size(&task->plan->options), head_size = state->extent.head_size;
    for (uint32_t query = 0; query < task->tile->row_count * group; query++) {
        size_t row = task->tile->first_row + query / group;
        size_t index = row * state->extent.heads + task->kv_head * group + query % group;
        struct softmax *own = &task->states[query];
        float *accumulator = state->accumulator + index * head_size;
        if (is_storing) {
            state->maximum[index] = own->maximum;
            state->sum[index] = own->sum;
            memcpy(accumulator, own->accumulator, head_size * sizeof(float));
        } else {
            own->maximum = state->maximum[index];
            own->sum = state->sum[index];
            memcpy(own->accumulator, accumulator, head_size * sizeof(float));
        }
    }
}

static void accumulate_tile(const void *context, uint32_t index, uint32_t thread)
{
    const struct job *job = context;
    const struct sluice_plan *plan = &job->plan->base;
    uint32_t kv_heads = plan->options.format.kv_heads, tile = index / kv_heads;
    struct key_range keys = key_range_meet(job->list->tiles[tile].keys, job->keys);
    if (keys.begin >= keys.end) return;
    struct attention_task task = task_for(job, tile, index % kv_heads, keys, thread);
    copy_states(&task, job->state, false);
    cpu_device_of(plan->device)->kernels->attend(&task);
    copy_states(&task, job->state, true);
}

bool cpu_accumulate(struct sluice_plan *plan, const struct sluice_input *input, uint32_t key_begin,
                    uint32_t key_end, const struct sluice_state *state)
{
    struct workers *workers = cpu_device_of(plan->device)->workers;
    uint32_t kv_heads = plan->options.format.kv_heads;
    struct job job = {
        .plan = cpu_plan_of(plan), .input = input, .state = state, .keys = {key_begin, key_end}};
    job.list = &plan->prefill;
    workers_run(workers, job.list->tile_count * kv_heads, accumulate_tile, &job);
    job.list = &plan->decode;
    workers_run(workers, job.list->tile_count * kv_heads, accumulate_tile, &job);
    return true;
}
