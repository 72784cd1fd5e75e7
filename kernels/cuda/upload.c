#include "kernels/cuda/upload.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/resources.h"
#include "kernels/cpu/workers.h"
#include "kernels/dtype.h"

enum {
    STAGE_COUNT = 2, /* the host fills one while the other is copied */
    STAGE_BYTES = 16 << 20,
    MOST_THREADS = 8, /* enough to outrun PCIe */
    TASK_BYTES = 1 << 18,
};

struct stage {
    char *bytes; /* pinned */
    struct gpu_event *copied;
};

struct uploader {
    struct cuda_device *device;
    struct workers *workers;
    uint32_t head_size;
    size_t stage_bytes;
    struct stage stages[STAGE_COUNT];
    uint32_t next_stage;
};

static uint32_t source_outputs(const struct linear_source *source)
{
    return source->weight.data ? source->weight.rows : source->bias.columns;
}

uint32_t upload_outputs(const struct upload *upload)
{
    uint32_t outputs = 0;
    for (uint32_t i = 0; i < linear_source_count(upload->kind); i++)
        outputs += source_outputs(&upload->sources[i]);
    return outputs;
}

size_t upload_row_bytes(const struct upload *upload)
{
    const struct tensor *weight = &upload->sources->weight;
    if (upload->field == FIELD_BIASES) return sizeof(float);
    if (upload->field == FIELD_MXFP4_SCALES) return weight->columns / MXFP4_GROUP;
    return weight->mxfp4_scales ? weight->columns / 2 : weight->columns * sizeof(uint16_t);
}

struct source_row {
    const struct linear_source *source;
    size_t index;
};

static struct source_row find_source(const struct upload *upload, uint32_t head_size, size_t row)
{
    uint32_t outputs = upload_outputs(upload);
    const struct linear_source *source =
        upload->sources + row / outputs * linear_source_count(upload->kind);
    row %= outputs;
    if (upload->kind == LINEAR_GATED) return (struct source_row){source + row % 2, row / 2};
    for (; row >= source_outputs(source); source++)
        row -= source_outputs(source);
    bool turns = upload->kind == LINEAR_QKV && source != &upload->sources[2];
    if (!turns) return (struct source_row){source, row};
    size_t place = row % head_size;
    return (struct source_row){source, row - place + place / 2 + place % 2 * (head_size / 2)};
}

static void convert_row(void *to, size_t bytes, enum source_field field, struct source_row row)
{
    const struct tensor weight = row.source->weight, *bias = &row.source->bias;
    if (field == FIELD_BIASES)
        *(float *)to = dtype_load(bias->data, bias->dtype, row.index);
    else if (field == FIELD_MXFP4_SCALES)
        memcpy(to, weight.mxfp4_scales + row.index * bytes, bytes);
    else if (weight.mxfp4_scales || weight.dtype == SLUICE_BF16)
        memcpy(to, (const char *)weight.data + row.index * bytes, bytes);
    else
        for (size_t i = 0, first = row.index * weight.columns; i < weight.columns; i++)
            dtype_store(to, SLUICE_BF16, i, dtype_load(weight.data, weight.dtype, first + i));
}

struct conversion {
    const struct upload *upload;
    uint32_t head_size;
    size_t first, count, rows_per_task;
    char *to;
};

static void convert_task(const void *context, uint32_t task, uint32_t thread)
{
    (void)thread;
    const struct conversion *job = context;
    size_t bytes = upload_row_bytes(job->upload), begin = task * job->rows_per_task;
    for (size_t i = begin; i < MIN(begin + job->rows_per_task, job->count); i++)
        convert_row(job->to + i * bytes, bytes, job->upload->field,
                    find_source(job->upload, job->head_size, job->first + i));
}

static void convert_rows(const struct uploader *uploader, const struct upload *upload, size_t first,
                         size_t count, char *to)
{
    size_t rows_per_task = DIVIDE_UP(TASK_BYTES, upload_row_bytes(upload));
    struct conversion job = {upload, uploader->head_size, first, count, rows_per_task, to};
    workers_run(uploader->workers, DIVIDE_UP(count, rows_per_task), convert_task, &job);
}

bool uploader_copy(struct uploader *uploader, const struct upload *upload, void *to)
{
    struct cuda_device *device = uploader->device;
    size_t rows = (size_t)upload->count * upload_outputs(upload);
    size_t row_bytes = upload_row_bytes(upload), stage_rows = uploader->stage_bytes / row_bytes;
    CHECK(stage_rows > 0);
    for (size_t first = 0; first < rows; first += stage_rows) {
        const struct stage *stage = &uploader->stages[uploader->next_stage++ % STAGE_COUNT];
        size_t count = MIN(stage_rows, rows - first);
        if (!gpu_event_wait(device->gpu, stage->copied, &device->base.error)) return false;
        convert_rows(uploader, upload, first, count, stage->bytes);
        gpu_copy(device->gpu, (char *)to + first * row_bytes, stage->bytes, count * row_bytes);
        gpu_event_record(device->gpu, stage->copied);
    }
    return true;
}

static bool create_stage(struct cuda_device *device, struct stage *stage, size_t bytes)
{
    struct error *error = &device->base.error;
    stage->bytes = gpu_alloc_pinned(device->gpu, bytes, error);
    stage->copied = stage->bytes ? gpu_event_create(device->gpu, error) : NULL;
    return stage->copied;
}

struct uploader *uploader_create(struct cuda_device *device, const struct backend_shape *shape)
{
    struct uploader *uploader = calloc(1, sizeof *uploader);
    if (!uploader) {
        error_set(&device->base.error, "out of memory");
        return NULL;
    }
    uint32_t threads = resources_read("").threads;
    size_t widest_mlp = MAX(shape->mlp_size, shape->experts.mlp_size);
    size_t row_bytes = sizeof(uint16_t) * MAX(MAX(shape->hidden_size, widest_mlp),
                                              shape->query_heads * shape->head_size);
    uploader->device = device;
    uploader->head_size = shape->head_size;
    uploader->stage_bytes = MAX(row_bytes, MIN(row_bytes * shape->hidden_size, STAGE_BYTES));
    uploader->workers = workers_create(MIN(threads, MOST_THREADS), &device->base.error);
    bool ok = uploader->workers != NULL;
    for (uint32_t i = 0; ok && i < STAGE_COUNT; i++)
        ok = create_stage(device, &uploader->stages[i], uploader->stage_bytes);
    if (ok) return uploader;
    uploader_destroy(uploader);
    return NULL;
}

void uploader_destroy(struct uploader *uploader)
{
    if (!uploader) return;
    for (uint32_t i = 0; i < STAGE_COUNT; i++) {
        gpu_free_pinned(uploader->device->gpu, uploader->stages[i].bytes);
        gpu_event_destroy(uploader->device->gpu, uploader->stages[i].copied);
    }
    if (uploader->workers) workers_free(uploader->workers);
    free(uploader);
}
