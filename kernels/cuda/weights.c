#include "kernels/cuda/weights.h"

#include <stdlib.h>

#include "kernels/cuda/arena.h"
#include "kernels/cuda/upload.h"

struct loaded {
    struct loaded *older;
    union {
        struct linear linear;
        struct experts experts;
    };
};

struct weights {
    struct arena arena;
    struct uploader *uploader;
    struct loaded *newest;
    uint32_t expert_count;
};

/* Into memory of its own, with zeros up to a multiple of LINEAR_OUTPUT_UNIT rows. */
static const void *load_field(struct weights *weights, struct upload upload,
                              enum source_field field)
{
    upload.field = field;
    size_t rows = (size_t)upload.count * upload_outputs(&upload);
    size_t row_bytes = upload_row_bytes(&upload), padded_rows = ROUND_UP(rows, LINEAR_OUTPUT_UNIT);
    char *memory = arena_alloc(&weights->arena, padded_rows * row_bytes);
    if (!memory) return NULL;
    gpu_fill(weights->arena.device->gpu, memory + rows * row_bytes, 0,
             (padded_rows - rows) * row_bytes);
    return uploader_copy(weights->uploader, &upload, memory) ? memory : NULL;
}

static bool load_biases(struct weights *weights, struct upload upload, const float **biases)
{
    if (!upload.sources->bias.data) return true;
    *biases = load_field(weights, upload, FIELD_BIASES);
    return *biases;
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
    struct upload upload = {kind, sources, .count = 1};
    struct loaded *loaded = add_loaded(weights);
    if (!loaded) return NULL;
    struct linear *linear = &loaded->linear;
    *linear = (struct linear){load_field(weights, upload, FIELD_WEIGHTS), NULL,
                              upload_outputs(&upload), sources->weight.columns};
    return linear->weights && load_biases(weights, upload, &linear->bias) ? linear : NULL;
}

/* The host only copies rows, and the device packs them from a copy that lasts for this call. */
static bool pack_experts(struct weights *weights, struct upload data, const struct experts *experts)
{
    struct cuda_device *device = weights->arena.device;
    struct upload scales = data;
    scales.field = FIELD_MXFP4_SCALES;
    size_t rows = (size_t)experts->count * experts->outputs;
    size_t data_bytes = rows * upload_row_bytes(&data);
    size_t scale_bytes = experts->factors ? rows * upload_row_bytes(&scales) : 0;
    uint8_t *plain = gpu_alloc(device->gpu, data_bytes + scale_bytes, &device->base.error);
    bool is_copied =
        plain && uploader_copy(weights->uploader, &data, plain) &&
        (!scale_bytes || uploader_copy(weights->uploader, &scales, plain + data_bytes));
    if (is_copied)
        expert_pack_launch(device, experts,
                           (struct plain_experts){plain, scale_bytes ? plain + data_bytes : NULL});
    gpu_free(device->gpu, plain);
    return is_copied && cuda_device_check(device);
}

const struct experts *weights_load_experts(struct weights *weights, enum linear_kind kind,
                                           const struct linear_source *sources)
{
    struct upload upload = {kind, sources, weights->expert_count, FIELD_WEIGHTS};
    struct loaded *loaded = add_loaded(weights);
    if (!loaded) return NULL;
    struct experts *experts = &loaded->experts;
    *experts = (struct experts){.count = upload.count,
                                .outputs = upload_outputs(&upload),
                                .inputs = sources->weight.columns};
    if (sources->weight.mxfp4_scales) {
        experts->factors =
            arena_alloc(&weights->arena, sizeof(float) * experts->count * experts->outputs);
        if (!experts->factors) return NULL;
    }
    experts->chunks = arena_alloc(&weights->arena, expert_chunk_bytes(experts));
    bool is_loaded = experts->chunks && pack_experts(weights, upload, experts) &&
                     load_biases(weights, upload, &experts->bias);
    return is_loaded ? experts : NULL;
}

/* A vector goes as the bias of a linear with no weights. */
const struct vector *weights_load_vector(struct weights *weights, const struct tensor *values)
{
    struct linear_source source = {.bias = *values};
    return load_field(weights, (struct upload){LINEAR_PLAIN, &source, .count = 1}, FIELD_BIASES);
}

struct weights *weights_create(struct cuda_device *device, const struct backend_shape *shape)
{
    struct weights *weights = calloc(1, sizeof *weights);
    if (!weights) {
        error_set(&device->base.error, "out of memory");
        return NULL;
    }
    weights->arena.device = device;
    weights->expert_count = shape->experts.count;
    weights->uploader = uploader_create(device, shape);
    if (weights->uploader) return weights;
    free(weights);
    return NULL;
}

void weights_destroy(struct weights *weights)
{
    if (!weights) return;
    uploader_destroy(weights->uploader);
    while (weights->newest) {
        struct loaded *loaded = weights->newest;
        weights->newest = loaded->older;
        free(loaded);
    }
    arena_release(&weights->arena);
    free(weights);
}
