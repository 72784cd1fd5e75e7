/* CUDA plans: the planner's lists on their way to the device, and the launches that read them. */
#include "kernels/cuda/attention.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/attention_call.h"
#include "kernels/cuda/device.h"

enum { STAGING_COUNT = 3 };

/* Small splits give a short context to many multiprocessors, and large ones keep the merge short.
 * The largest hold this many elements of K for each head. */
enum { FIRST_SPLIT_KEYS = 128, SPLITS_PER_DOUBLING = 8, MOST_SPLIT_ELEMENTS = 1 << 17 };
/* Pieces of work for each resident block, so that the last ones to end are short. */
enum { PIECES_PER_BLOCK = 2 };

/* The decode, the prefill and the shared work, in that order. */
struct batch_image {
    struct attention_batch decode, shared;
    struct attention_work work[];
};

struct staging {
    struct batch_image *image;   /* pinned */
    struct plan_member *members; /* pinned */
    struct gpu_event *copied;
};

struct cuda_plan {
    struct sluice_plan base;
    struct cuda_device *device;
    uint32_t decode_blocks;          /* the persistent grid */
    uint32_t decode_blocks_per_work; /* each KV head takes one, or more for a large group */
    struct batch_image *image;       /* device */
    struct plan_member *members;     /* device */
    struct attention_scratch scratch;
    struct staging stagings[STAGING_COUNT];
    uint32_t next_staging;
    uint32_t decode_work_count, prefill_work_count; /* by the kernel that takes them */
};

static struct cuda_plan *cuda_plan_of(struct sluice_plan *plan)
{
    return CONTAINER_OF(plan, struct cuda_plan, base);
}

static size_t image_bytes(size_t work_count)
{
    return sizeof(struct batch_image) + work_count * sizeof(struct attention_work);
}

static bool has_prefill_kernel(const struct sluice_plan_options *options)
{
    return options->format.head_size <= PREFILL_MOST_HEAD_SIZE;
}

static bool init_lists(struct cuda_plan *plan, const struct sluice_plan_options *options)
{
    uint32_t head_size = options->format.head_size;
    uint32_t group_size = options->query_heads / options->format.kv_heads;
    uint32_t block_rows = DECODE_BLOCK_ROWS(head_size, group_size);
    plan->decode_blocks = plan->device->properties.multiprocessors *
                          DECODE_RESIDENT_BLOCKS(padded_head_size(head_size), block_rows);
    plan->decode_blocks_per_work = options->format.kv_heads * DIVIDE_UP(group_size, block_rows);
    uint32_t decode_rows = MAX(block_rows / group_size, 1);
    struct plan_policy policy = {
        .grid = {FIRST_SPLIT_KEYS, MOST_SPLIT_ELEMENTS / padded_head_size(head_size),
                 SPLITS_PER_DOUBLING},
        .decode_rows = decode_rows,
        .prefill_rows = has_prefill_kernel(options) ? PREFILL_BLOCK_ROWS(head_size) : decode_rows,
        .shared_rows = SHARED_BLOCK_ROWS(head_size) / group_size,
        .shares = DIVIDE_UP(PIECES_PER_BLOCK * plan->decode_blocks, plan->decode_blocks_per_work),
    };
    if (policy.shared_rows < 2) policy.shared_rows = 0; /* one row's heads fill a block */
    return plan_init(&plan->base, &plan->device->base, options, &policy);
}

static bool init_images(struct cuda_plan *plan)
{
    struct gpu *gpu = plan->device->gpu;
    struct error *error = &plan->device->base.error;
    size_t bytes = image_bytes((size_t)plan->base.decode.work_capacity +
                               plan->base.prefill.work_capacity + plan->base.shared.work_capacity);
    size_t member_bytes = plan->base.options.max_sequences * sizeof *plan->members;
    for (uint32_t i = 0; i < STAGING_COUNT; i++) {
        struct staging *staging = &plan->stagings[i];
        staging->image = gpu_alloc_pinned(gpu, bytes, error);
        staging->members = gpu_alloc_pinned(gpu, member_bytes, error);
        staging->copied = gpu_event_create(gpu, error);
        if (!staging->image || !staging->members || !staging->copied) return false;
    }
    plan->image = gpu_alloc(gpu, bytes, error);
    plan->members = gpu_alloc(gpu, member_bytes, error);
    return plan->image && plan->members;
}

/* One allocation, which `scratch.accumulators` owns. */
static bool init_scratch(struct cuda_plan *plan)
{
    struct sluice_plan *base = &plan->base;
    uint32_t heads = base->options.query_heads;
    size_t head_floats = padded_head_size(base->options.format.head_size);
    size_t row_bytes = heads * (head_floats + 2) * sizeof(float);
    base->partial_capacity = MIN(base->partial_capacity, base->options.scratch_bytes / row_bytes);
    size_t partial_heads = (size_t)base->partial_capacity * heads;
    size_t counters = (size_t)base->decode.tile_capacity * plan->decode_blocks_per_work + 1;

    struct attention_scratch *scratch = &plan->scratch;
    scratch->accumulators = gpu_alloc(
        plan->device->gpu, base->partial_capacity * row_bytes + counters * sizeof(uint32_t),
        &base->device->error);
    if (!scratch->accumulators) return false;
    scratch->totals = scratch->accumulators + partial_heads * head_floats;
    scratch->tickets = (uint32_t *)(scratch->totals + partial_heads * 2);
    scratch->arrivals = scratch->tickets + 1;
    gpu_fill(plan->device->gpu, scratch->tickets, 0, counters * sizeof(uint32_t));
    return cuda_device_check(plan->device);
}

struct sluice_plan *cuda_plan_create(struct sluice_device *device,
                                     const struct sluice_plan_options *options)
{
    struct cuda_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        error_set(&device->error, "out of memory");
        return NULL;
    }
    plan->device = cuda_device_of(device);
    if (init_lists(plan, options) && init_images(plan) && init_scratch(plan)) return &plan->base;
    cuda_plan_destroy(&plan->base);
    return NULL;
}

void cuda_plan_destroy(struct sluice_plan *plan)
{
    struct cuda_plan *self = cuda_plan_of(plan);
    struct gpu *gpu = self->device->gpu;
    gpu_free(gpu, self->scratch.accumulators);
    gpu_free(gpu, self->image);
    gpu_free(gpu, self->members);
    for (uint32_t i = 0; i < STAGING_COUNT; i++) {
        gpu_free_pinned(gpu, self->stagings[i].image);
        gpu_free_pinned(gpu, self->stagings[i].members);
        gpu_event_destroy(gpu, self->stagings[i].copied);
    }
    plan_release(plan);
    free(self);
}

static void copy_work(struct attention_work *to, const struct plan_list *list)
{
    for (uint32_t i = 0; i < list->work_count; i++)
        to[i] = (struct attention_work){list->tiles[list->work[i].tile], list->work[i]};
}

bool cuda_plan_shares(const struct sluice_plan *plan)
{
    return plan->shared.work_count > 0;
}

bool cuda_plan_set(struct sluice_plan *plan, const struct sluice_batch *batch)
{
    struct cuda_plan *self = cuda_plan_of(plan);
    struct gpu *gpu = self->device->gpu;
    struct staging *staging = &self->stagings[self->next_staging];
    self->next_staging = (self->next_staging + 1) % STAGING_COUNT;
    if (!gpu_event_wait(gpu, staging->copied, &plan->device->error)) return false;

    plan_fill(plan, batch);
    uint32_t work_count = plan->decode.work_count + plan->prefill.work_count;
    self->prefill_work_count = has_prefill_kernel(&plan->options) ? plan->prefill.work_count : 0;
    self->decode_work_count = work_count - self->prefill_work_count;
    struct batch_image *image = staging->image;
    image->decode = image->shared = (struct attention_batch){
        plan->grid, plan->reach_left, plan->reach_right, 0, self->decode_work_count};
    image->shared.reach_left = SLUICE_UNLIMITED; /* its rows see all of a shared tile */
    image->shared.first_work = work_count;
    image->shared.work_count = plan->shared.work_count;
    copy_work(image->work, &plan->decode);
    copy_work(image->work + plan->decode.work_count, &plan->prefill);
    copy_work(image->work + work_count, &plan->shared);
    gpu_copy(gpu, self->image, image, image_bytes(work_count + plan->shared.work_count));
    if (cuda_plan_shares(plan)) {
        size_t bytes = plan->member_count * sizeof *plan->members;
        gpu_copy(gpu, self->members, memcpy(staging->members, plan->members, bytes), bytes);
    }
    gpu_event_record(gpu, staging->copied);
    return cuda_device_check(self->device);
}

static bool launch_shared(const struct cuda_plan *plan, struct attention_call call)
{
    call.batch = &plan->image->shared;
    call.members = plan->members;
    call.blocks_per_head = divisor_of(1);
    call.blocks_per_work = call.format.kv_heads;
    uint32_t head_size = padded_head_size(call.format.head_size);
    uint32_t resident = DECODE_RESIDENT_BLOCKS(head_size, SHARED_BLOCK_ROWS(head_size));
    return launch_decode(plan->base.device, &call,
                         plan->device->properties.multiprocessors * resident);
}

/* Adds the plan's part to `call`, and runs it. */
static bool launch_call(struct cuda_plan *plan, struct attention_call *call)
{
    const struct sluice_plan_options *options = &plan->base.options;
    call->batch = &plan->image->decode;
    call->scratch = plan->scratch;
    call->format = options->format;
    call->query_heads = options->query_heads;
    size_t element_bytes = call->has_fp8_pages ? sizeof(uint8_t) : sizeof(uint16_t);
    call->page_row_bytes = page_row_elements(options->format.head_size) * element_bytes;
    call->group_size = divisor_of(options->query_heads / options->format.kv_heads);

    call->work = plan->image->work;
    if (cuda_plan_shares(&plan->base) && !call->accumulates && !launch_shared(plan, *call))
        return false;

    call->blocks_per_head = divisor_of(plan->decode_blocks_per_work / options->format.kv_heads);
    call->blocks_per_work = plan->decode_blocks_per_work;
    if (plan->decode_work_count && !launch_decode(plan->base.device, call, plan->decode_blocks))
        return false;

    call->work += plan->decode_work_count;
    call->blocks_per_head = call->group_size;
    call->blocks_per_work = options->query_heads;
    return !plan->prefill_work_count ||
           launch_prefill(plan->base.device, call, plan->prefill_work_count * options->query_heads);
}

bool cuda_attend(struct sluice_plan *plan, const struct sluice_input *input,
                 const struct sluice_output *output)
{
    struct attention_call call = {.input = *input, .output = *output, .keys = {0, UINT32_MAX}};
    return launch_call(cuda_plan_of(plan), &call);
}

bool cuda_attend_fp8(struct sluice_plan *plan, const struct sluice_input *input,
                     const struct sluice_output *output)
{
    struct attention_call call = {
        .input = *input, .output = *output, .has_fp8_pages = true, .keys = {0, UINT32_MAX}};
    return launch_call(cuda_plan_of(plan), &call);
}

bool cuda_accumulate(struct sluice_plan *plan, const struct sluice_input *input, uint32_t key_begin,
                     uint32_t key_end, const struct sluice_state *state)
{
    size_t head_size = state->extent.head_size;
    struct attention_call call = {
        .input = *input,
        .output.rows = {state->accumulator, SLUICE_FP32, state->extent.heads * head_size,
                        head_size},
        .accumulates = true,
        .keys = {key_begin, key_end},
        .state_maximum = state->maximum,
        .state_sum = state->sum,
    };
    return launch_call(cuda_plan_of(plan), &call);
}
