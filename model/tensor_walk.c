#include "model/tensor_walk.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/dtype.h"

bool walk_has(const struct walk *walk, const char *name)
{
    char full_name[MAX_NAME_BYTES];
    snprintf(full_name, sizeof full_name, "%s%s", walk->prefix, name);
    return walk->files && safetensors_has(walk->files, full_name);
}

static size_t packed_bytes(size_t elements, enum dummy_kind kind, bool as_int8)
{
    if (kind == DUMMY_MXFP4) return elements / 2 + elements / MXFP4_GROUP;
    if (as_int8) return elements + elements / INT8_GROUP * sizeof(float);
    return elements * dtype_bytes(SLUICE_BF16);
}

static struct tensor count_tensor(struct walk *walk, enum dummy_kind kind, uint32_t rows,
                                  uint32_t columns, bool as_int8)
{
    struct weight_sizes *sizes = &walk->sizes;
    size_t elements = (size_t)rows * columns;
    sizes->parameter_count += elements;
    sizes->bytes += packed_bytes(elements, kind, as_int8);
    sizes->most_elements[kind] = MAX(sizes->most_elements[kind], elements);
    if (walk->dummy) return dummy_weights_next(walk->dummy, kind, rows, columns);
    return (struct tensor){.rows = rows, .columns = columns};
}

struct tensor walk_count(struct walk *walk, enum dummy_kind kind, uint32_t rows, uint32_t columns)
{
    return count_tensor(walk, kind, rows, columns, false);
}

struct linear_source walk_count_weight(struct walk *walk, enum dummy_kind kind, uint32_t outputs,
                                       uint32_t inputs)
{
    return (struct linear_source){.weight =
                                      count_tensor(walk, kind, outputs, inputs, walk->as_int8),
                                  .as_int8 = walk->as_int8};
}

struct stored_tensor walk_find(struct walk *walk, const char *name, const char *suffix,
                               struct tensor_shape shape)
{
    struct stored_tensor stored = {0};
    if (!walk->files || walk->failed) return stored;
    char full_name[MAX_NAME_BYTES];
    snprintf(full_name, sizeof full_name, "%s%s%s", walk->prefix, name, suffix);
    walk->failed = !safetensors_find(walk->files, full_name, &shape, &stored, walk->error);
    if (walk_is_packing(walk)) buffer_append(&walk->found, &stored, sizeof stored);
    if (walk->found.failed ||
        (walk->names && json_object_set_new(walk->names, full_name, json_null()) != 0))
        walk->failed = !FAIL_NO_MEMORY(walk->error);
    return stored;
}

static struct tensor or_stored(struct tensor tensor, struct stored_tensor stored)
{
    if (!stored.data) return tensor;
    return (struct tensor){stored.data, stored.dtype, tensor.rows, tensor.columns, NULL};
}

struct linear_source walk_source(struct walk *walk, const char *module, uint32_t outputs,
                                 uint32_t inputs, bool has_bias)
{
    struct tensor_shape matrix = {.sizes = {outputs, inputs}}, vector = {.sizes = {outputs}};
    struct linear_source source = walk_count_weight(walk, DUMMY_MATRIX, outputs, inputs);
    source.weight = or_stored(source.weight, walk_find(walk, module, ".weight", matrix));
    if (has_bias)
        source.bias = or_stored(walk_count(walk, DUMMY_MATRIX, 1, outputs),
                                walk_find(walk, module, ".bias", vector));
    return source;
}

void walk_finish(struct walk *walk, const char *name, const void *packed)
{
    if (!packed) {
        error_set(walk->error, "cannot load %s%s: %s", walk->prefix, name,
                  walk->backend->device->error.message);
        walk->failed = true;
    }
    const struct stored_tensor *found = (const void *)walk->found.data;
    for (size_t i = 0; i < walk->found.length / sizeof *found; i++) {
        if (walk->evicts)
            safetensors_evict(walk->files, &found[i]);
        else
            safetensors_release(&found[i]);
    }
    walk->found.length = 0;
    if (packed && walk->progress) progress_show(walk->progress, walk->sizes.bytes);
}

void *walk_allocate(struct walk *walk, size_t count, size_t element_bytes)
{
    void *memory = calloc(count, element_bytes);
    if (!memory) walk->failed = !FAIL_NO_MEMORY(walk->error);
    return memory;
}

const struct linear *walk_pack(struct walk *walk, const char *module, enum linear_kind kind,
                               const struct linear_source *sources)
{
    if (!walk_is_packing(walk)) return NULL;
    const struct linear *linear = walk->backend->ops->load_linear(walk->backend, kind, sources);
    walk_finish(walk, module, linear);
    return linear;
}

const struct linear *walk_linear(struct walk *walk, const char *module, uint32_t outputs,
                                 uint32_t inputs, bool has_bias)
{
    struct linear_source source = walk_source(walk, module, outputs, inputs, has_bias);
    return walk_pack(walk, module, LINEAR_PLAIN, &source);
}

const struct vector *walk_vector(struct walk *walk, const char *name, uint32_t width, float offset)
{
    struct tensor given =
        or_stored(walk_count(walk, DUMMY_GAINS, 1, width),
                  walk_find(walk, name, "", (struct tensor_shape){.sizes = {width}}));
    if (!given.data || !walk_is_packing(walk)) return NULL;
    float *values = walk_allocate(walk, width, sizeof *values);
    if (!values) return NULL;
    /* Dummy gains are centred on one as they are. */
    for (uint32_t i = 0; i < width; i++)
        values[i] = dtype_load(given.data, given.dtype, i) + (walk->dummy ? 0 : offset);
    struct tensor tensor = {values, SLUICE_FP32, 1, width, NULL};
    const struct vector *vector = walk->backend->ops->load_vector(walk->backend, &tensor);
    free(values);
    walk_finish(walk, name, vector);
    return vector;
}
