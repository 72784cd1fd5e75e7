#include "kernels/cuda/weights.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/resources.h"
#include "kernels/cuda/arena.h"
#include "kernels/dtype.h"

enum {
    STAGE_COUNT = 2, /* the host fills one while the other is copied */
    STAGE_BYTES = 16 << 20,
    MOST_THREADS = 8, /* enough to outrun PCIe */
    ELEMENTS_WORTH_THREADS = 1 << 18,
};

struct stage {
    char *bytes; /* pinned */
    struct gpu_event *copied;
};

struct loaded {
    struct loaded *older;
    struct linear linear;
};

struct weights {
    struct arena arena;
    struct loaded *newest;
    uint32_t head_size, threads;
    size_t stage_bytes;
    struct stage stages[STAGE_COUNT];
    uint32_t next_stage;
};

/* The weights of a linear's sources, or their biases as columns. */
struct matrix {
    enum linear_kind kind;
    enum sluice_dtype dtype; /* on the device */
    struct tensor parts[3];
    uint32_t rows, columns;
};

struct source_row {
    const struct tensor *part;
    uint32_t index;
};

static struct source_row find_source(const struct matrix *matrix, uint32_t head_size, uint32_t row)
{
    if (matrix->kind == LINEAR_GATED) return (struct source_row){&matrix->parts[row % 2], row / 2};
    const struct tensor *part = matrix->parts;
    for (; row >= part->rows; part++)
        row -= part->rows;
    bool turns = matrix->kind == LINEAR_QKV && part != &matrix->parts[2];
    if (!turns) return (struct source_row){part, row};
    uint32_t place = row % head_size;
    return (struct source_row){part, row - place + place / 2 + place % 2 * (head_size / 2)};
}

static void convert_row(void *to, enum sluice_dtype dtype, struct source_row source)
{
    const struct tensor part = *source.part;
    size_t first = (size_t)source.index * part.columns, bytes = dtype_bytes(dtype);
    if (part.dtype == dtype)
        memcpy(to, (const char *)part.data + first * bytes, part.columns * bytes);
    else
        for (uint32_t i = 0; i < part.columns; i++)
            dtype_store(to, dtype, i, dtype_load(part.data, part.dtype, first + i));
}

static void convert_rows(const struct weights *weights, const struct matrix *matrix, uint32_t first,
                         uint32_t count, char *to)
{
    size_t columns = matrix->columns, row_bytes = columns * dtype_bytes(matrix->dtype);
#pragma omp parallel for num_threads(weights->threads) if (count * columns > ELEMENTS_WORTH_THREADS)
    for (uint32_t i = 0; i < count; i++)
        convert_row(to + i * row_bytes, matrix->dtype,
                    find_source(matrix, weights->head_size, first + i));
}

static const void *upload(struct weights *weights, const struct matrix *matrix)
{
    struct cuda_device *device = weights->arena.device;
    size_t row_bytes = matrix->columns * dtype_bytes(matrix->dtype);
    size_t padded_rows = ROUND_UP(matrix->rows, LINEAR_OUTPUT_UNIT);
    char *memory = arena_alloc(&weights->arena, padded_rows * row_bytes);
    if (!memory) return NULL;
    gpu_fill(device->gpu, memory + matrix->rows * row_bytes, 0,
             (padded_rows - matrix->rows) * row_bytes);

    uint32_t stage_rows = (uint32_t)(weights->stage_bytes / row_bytes);
    CHECK(stage_rows > 0);
    for (uint32_t first = 0; first < matrix->rows; first += stage_rows) {
        const struct stage *stage = &weights->stages[weights->next_stage++ % STAGE_COUNT];
        uint32_t count = MIN(stage_rows, matrix->rows - first);
        if (!gpu_event_wait(device->gpu, stage->copied, &device->base.error)) return NULL;
        convert_rows(weights, matrix, first, count, stage->bytes);
        gpu_copy(device->gpu, memory + first * row_bytes, stage->bytes, count * row_bytes);
        gpu_event_record(device->gpu, stage->copied);
    }
    return memory;
}

static void add_part(struct matrix *matrix, uint32_t index, struct tensor part)
{
    matrix->parts[index] = part;
    matrix->rows += part.rows;
    matrix->columns = part.columns;
}

static struct tensor as_column(const struct tensor *vector)
{
    return (struct tensor){vector->data, vector->dtype, .rows = vector->columns, .columns = 1};
}

static struct loaded *add_loaded(struct weights *weights)
{
    struct loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        error_set(&weights->arena.device->base.error, "out of memory");
        return NULL;
    }
    loaded->older = weights->newest;
    return weights->newest = loaded;
}

const struct linear *weights_load_linear(struct weights *weights, enum linear_kind kind,
                                         const struct linear_source *sources)
{
    struct matrix matrix = {kind, .dtype = SLUICE_BF16}, bias = {kind, .dtype = SLUICE_FP32};
    for (uint32_t i = 0; i < linear_source_count(kind); i++) {
        add_part(&matrix, i, sources[i].weight);
        add_part(&bias, i, as_column(&sources[i].bias));
    }
    struct loaded *loaded = add_loaded(weights);
    if (!loaded) return NULL;
    struct linear *linear = &loaded->linear;
    *linear = (struct linear){upload(weights, &matrix), NULL, matrix.rows, matrix.columns};
    if (!linear->weights) return NULL;
    if (!sources[0].bias.data) return linear;
    linear->bias = upload(weights, &bias);
    return linear->bias ? linear : NULL;
}

const struct vector *weights_load_vector(struct weights *weights, const struct tensor *values)
{
    struct matrix matrix = {LINEAR_PLAIN, .dtype = SLUICE_FP32};
    add_part(&matrix, 0, as_column(values));
    return upload(weights, &matrix);
}

static bool create_stage(struct cuda_device *device, struct stage *stage, size_t bytes)
{
    struct error *error = &device->base.error;
    stage->bytes = gpu_alloc_pinned(device->gpu, bytes, error);
    stage->copied = stage->bytes ? gpu_event_create(device->gpu, error) : NULL;
    return stage->copied;
}

struct weights *weights_create(struct cuda_device *device, const struct backend_shape *shape)
{
    struct weights *weights = calloc(1, sizeof *weights);
    if (!weights) {
        error_set(&device->base.error, "out of memory");
        return NULL;
    }
    uint32_t threads = resources_read("").threads;
    size_t longest_row = sizeof(uint16_t) * MAX(MAX(shape->hidden_size, shape->mlp_size),
                                                shape->query_heads * shape->head_size);
    weights->arena.device = device;
    weights->head_size = shape->head_size;
    weights->threads = MIN(threads, MOST_THREADS);
    weights->stage_bytes = MAX(longest_row, MIN(longest_row * shape->hidden_size, STAGE_BYTES));
    for (uint32_t i = 0; i < STAGE_COUNT; i++)
        if (!create_stage(device, &weights->stages[i], weights->stage_bytes)) {
            weights_destroy(weights);
            return NULL;
        }
    return weights;
}

void weights_destroy(struct weights *weights)
{
    if (!weights) return;
    for (uint32_t i = 0; i < STAGE_COUNT; i++) {
        gpu_free_pinned(weights->arena.device->gpu, weights->stages[i].bytes);
        gpu_event_destroy(weights->arena.device->gpu, weights->stages[i].copied);
    }
    while (weights->newest) {
        struct loaded *loaded = weights->newest;
        weights->newest = loaded->older;
        free(loaded);
    }
    arena_release(&weights->arena);
    free(weights);
}
