/* config.json, generation_config.json, the shard index and safetensors, through to packed weights.
 * An input is a JSON object of files, where a shard is only its header; or, if it is no JSON, the
 * bytes of model.safetensors. */
#include <endian.h>
#include <math.h>
#include <sys/stat.h>

#include "kernels/reference/reference.h"
#include "model/model.h"
#include "model/path.h"
#include "model/shard_index.h"
#include "tests/fuzz/json_input.h"

#define MODEL_FOLDER "model" /* a known name, so that an index can spell a way out and back */

enum { DATA_BYTES = 5000, PARAMETERS_MAX = 100 * 1000 };

static const char *const JSON_FILES[] = {"config.json", "generation_config.json",
                                         WEIGHTS_INDEX_FILE};
static const char *const SHARDS[] = {WEIGHTS_FILE, "one.safetensors", "two.safetensors"};

/* Never zero, which is what a mapping holds past the end of its file. */
static char data_byte(size_t offset)
{
    return (char)(1 + offset % 251);
}

static void write_shard(const char *folder, const char *name, const json_t *header)
{
    char *text = json_dumps(header, JSON_ENCODE_ANY | JSON_COMPACT);
    if (!text) return;
    struct buffer bytes = {0};
    uint64_t length = htole64(strlen(text));
    buffer_append(&bytes, &length, sizeof length);
    buffer_append_text(&bytes, text_of(text));
    char *data = buffer_extend(&bytes, DATA_BYTES);
    CHECK(data);
    for (size_t offset = 0; offset < DATA_BYTES; offset++)
        data[offset] = data_byte(offset);
    file_write(folder, name, bytes.data, bytes.length);
    buffer_free(&bytes);
    free(text);
}

/* Asks for each tensor by the shape that it claims. ASan does not watch mappings. */
static void check_tensors_lie_in_their_file(const struct safetensors *files, json_t *header)
{
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry)
    {
        struct tensor_shape shape = {.of_bytes = strstr(name, "_blocks") != NULL};
        for (size_t i = 0; i < MAX_TENSOR_RANK; i++)
            shape.sizes[i] = json_integer_value(json_array_get(json_object_get(entry, "shape"), i));
        struct stored_tensor tensor;
        if (!safetensors_find(files, name, &shape, &tensor, &(struct error){0})) continue;
        CHECK(tensor.bytes <= DATA_BYTES && !memchr(tensor.data, 0, tensor.bytes));
    }
}

static void check_index_stays_in_its_folder(const json_t *index)
{
    const char *tensor;
    json_t *shard;
    json_object_foreach(json_object_get(index, "weight_map"), tensor, shard)
    {
        CHECK(!strchr(json_string_value(shard), '/'));
    }
}

static void check_shards(const char *folder, const json_t *input)
{
    struct error error = {0};
    struct safetensors *files = safetensors_open(folder, &error);
    if (!files) {
        check_error_is_one_line(&error);
        CHECK(text_starts_with(text_of(error.message), text_of(folder)));
        return;
    }
    if (!json_object_get(input, SHARDS[0]))
        check_index_stays_in_its_folder(json_object_get(input, WEIGHTS_INDEX_FILE));
    for (size_t i = 0; i < COUNT_OF(SHARDS); i++)
        check_tensors_lie_in_their_file(files, json_object_get(input, SHARDS[i]));
    safetensors_close(files);
}

static bool is_width(uint32_t width)
{
    return width > 0 && width % BACKEND_WIDTH_UNIT == 0;
}

/* What the backends and the scheduler take for granted. */
static void check_config(const struct model_config *config)
{
    const struct backend_shape *shape = &config->shape;
    const struct expert_shape *experts = &shape->experts;
    CHECK(shape->layer_count > 0 && shape->layer_count <= MAX_LAYERS && shape->vocab_size > 0);
    CHECK(is_width(shape->hidden_size) && is_width(shape->head_size));
    CHECK(shape->head_size <= SLUICE_MAX_HEAD_SIZE);
    CHECK(shape->kv_heads > 0 && shape->query_heads % shape->kv_heads == 0);
    CHECK(isnormal(shape->norm_epsilon) && isnormal(shape->attention_scale));
    CHECK(has_layers(shape, LAYER_WINDOW) == (shape->window > 0));
    CHECK(config->context_length > 0 && config->context_length <= SLUICE_MAX_KEYS);
    for (uint32_t layer = 0; layer < shape->layer_count; layer++)
        CHECK(config->layer_has_experts[layer]
                  ? is_width(experts->mlp_size) && experts->per_token > 0 &&
                        experts->per_token <= MIN(experts->count, MAX_EXPERTS_PER_TOKEN)
                  : is_width(shape->mlp_size));
    for (uint32_t i = 0; i < config->eos_count; i++)
        CHECK(config->eos_tokens[i] < shape->vocab_size);
}

static void check_opened_checkpoint_loads(const struct checkpoint *checkpoint)
{
    struct error error;
    struct sluice_device *device = reference_device_open(&error);
    CHECK(device);
    struct backend_limits limits = {.max_sequences = 1, .max_rows = 1, .max_context = 1};
    struct model *model = model_load(checkpoint, device, &limits, &error);
    CHECK(model);
    model_free(model);
    device->ops->close(device);
}

static void check_checkpoint(const char *folder)
{
    struct error error = {0};
    struct checkpoint checkpoint;
    bool has_config = config_read(&checkpoint.config, folder, &error);
    if (has_config) check_config(&checkpoint.config);
    if (!has_config || !checkpoint_open(&checkpoint, folder, false, &error)) {
        check_error_is_one_line(&error);
        return;
    }
    if (checkpoint.sizes.parameter_count <= PARAMETERS_MAX)
        check_opened_checkpoint_loads(&checkpoint);
    checkpoint_close(&checkpoint);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    void *root;
    char folder[PATH_MAX];
    CHECK(folder_setup(&root) == 0 && path_join(folder, root, MODEL_FOLDER, &(struct error){0}));
    CHECK(mkdir(folder, S_IRWXU) == 0);
    json_t *input = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    if (!input) file_write(folder, SHARDS[0], data, size);
    for (size_t i = 0; i < COUNT_OF(JSON_FILES); i++)
        write_member(folder, input, JSON_FILES[i]);
    for (size_t i = 0; i < COUNT_OF(SHARDS); i++)
        write_shard(folder, SHARDS[i], json_object_get(input, SHARDS[i]));

    check_shards(folder, input);
    check_checkpoint(folder);
    json_decref(input);
    CHECK(folder_teardown(&root) == 0);
    return 0;
}
