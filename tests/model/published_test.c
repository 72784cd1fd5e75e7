/* published_test [FOLDER]: every NAME.json and NAME/config.json in the folder is understood, or is
 * refused by name. A NAME.index.json, the shard index of a gpt-oss in MXFP4, lists exactly the
 * tensors that are read for NAME.json. */
#include <endian.h>
#include <glob.h>
#include <stdlib.h>

#include "model/checkpoint.h"
#include "model/json_file.h"
#include "model/path.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

#define INDEX_SUFFIX ".index.json"
#define TINY "tests/fixtures/tiny-gpt-oss"

static const char *configs_folder = "tests/bench/shapes";

static void find_files(const char *pattern, int flags, glob_t *found)
{
    char path[PATH_MAX];
    assert_true(path_join(path, configs_folder, pattern, &(struct error){0}));
    int status = glob(path, flags, NULL, found);
    assert_true(status == 0 || status == GLOB_NOMATCH);
}

static json_t *read_json(const char *path)
{
    struct error error;
    json_t *root = json_file_read(path, &error);
    if (!root) fail_msg("%s", error.message);
    return root;
}

static void write_config(const char *folder, const json_t *config)
{
    char *text = json_dumps(config, 0);
    file_write_string(folder, "config.json", text);
    free(text);
}

/* The word that a refusal must hold, or NULL if the config must be understood. */
static const char *obstacle_in(const json_t *config)
{
    static const char *const supported[] = {"gpt_oss",   "llama",  "mistral", "qwen2",      "qwen3",
                                            "qwen3_moe", "gemma2", "gemma3",  "gemma3_text"};
    const char *type = json_string_value(json_object_get(config, "model_type"));
    const json_t *quantisation = json_object_get(config, "quantization_config");
    const char *method = json_string_value(json_object_get(quantisation, "quant_method"));
    assert_non_null(type);
    for (size_t i = 0; i < COUNT_OF(supported); i++)
        if (strcmp(type, supported[i]) == 0)
            return method && strcmp(method, "mxfp4") == 0 ? NULL : method;
    return type;
}

static void assert_agrees(const json_t *config, const char *key, uint32_t value)
{
    const json_t *stated = json_object_get(config, key);
    if (json_is_integer(stated)) assert_int_equal(value, json_integer_value(stated));
}

static void assert_understood(const struct backend_shape *shape, const json_t *config)
{
    assert_agrees(config, "num_hidden_layers", shape->layer_count);
    assert_agrees(config, "vocab_size", shape->vocab_size);
    assert_agrees(config, "hidden_size", shape->hidden_size);
    assert_agrees(config, "num_key_value_heads", shape->kv_heads);
    assert_agrees(config, "head_dim", shape->head_size);
    assert_agrees(config, "num_experts_per_tok", shape->experts.per_token);
    if (json_is_false(json_object_get(config, "use_sliding_window")))
        assert_int_equal(shape->window, 0);
    else
        assert_agrees(config, "sliding_window", shape->window);
}

static void check_config(const char *scratch, const char *path)
{
    json_t *config = read_json(path);
    write_config(scratch, config);
    struct checkpoint checkpoint;
    struct error error;
    bool is_open = checkpoint_open(&checkpoint, scratch, true, &error);
    const char *obstacle = obstacle_in(config);
    if (is_open != !obstacle) fail_msg("%s: %s", path, is_open ? "not refused" : error.message);
    if (!obstacle) {
        assert_understood(&checkpoint.config.shape, config);
        print_message("%s: %.2fB parameters\n", path,
                      (double)checkpoint.sizes.parameter_count / 1e9);
    } else {
        assert_error_names(&error, obstacle);
        print_message("%s: refused for %s\n", path, obstacle);
    }
    json_decref(config);
}

static void every_config_is_understood_or_refused_by_name(void **state)
{
    glob_t found;
    find_files("*.json", 0, &found);
    find_files("*/config.json", GLOB_APPEND, &found);
    assert_true(found.gl_pathc > 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!strstr(found.gl_pathv[i], INDEX_SUFFIX)) check_config(*state, found.gl_pathv[i]);
    globfree(&found);
}

static json_t *read_tiny_header(void)
{
    FILE *file = fopen(TINY "/model.safetensors", "rb");
    assert_non_null(file);
    assert_int_equal(fseek(file, sizeof(uint64_t), SEEK_SET), 0);
    json_t *header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    fclose(file);
    return header;
}

/* Whether the tiny gpt-oss opens from a file of these names but one, each with the shape that it
 * has in the tiny one's first layer. */
static bool opens_with(const char *scratch, json_t *weight_map, const char *left_out)
{
    json_t *tiny = read_tiny_header(), *header = json_object(), *shard;
    const char *name;
    json_object_foreach(weight_map, name, shard)
    {
        char tiny_name[MAX_NAME_BYTES];
        int end = 0;
        (void)sscanf(name, "model.layers.%*u.%n", &end);
        snprintf(tiny_name, sizeof tiny_name, "%s%s", end ? "model.layers.0." : "", name + end);
        if (json_object_set(header, name, json_object_get(tiny, tiny_name)) != 0)
            fail_msg("%s is unknown", name);
    }
    json_object_del(header, left_out);

    enum { FILE_BYTES = 1 << 19, MOST_HEADER_BYTES = 1 << 17 };
    char *file = calloc(FILE_BYTES, 1);
    uint64_t length = json_dumpb(header, file + sizeof length, MOST_HEADER_BYTES, JSON_COMPACT);
    assert_in_range(length, 1, MOST_HEADER_BYTES);
    memcpy(file, &(uint64_t){htole64(length)}, sizeof length);
    file_write(scratch, "model.safetensors", file, FILE_BYTES);
    free(file);
    json_decref(header);
    json_decref(tiny);

    struct checkpoint checkpoint;
    bool is_open = checkpoint_open(&checkpoint, scratch, false, &(struct error){0});
    if (is_open) checkpoint_close(&checkpoint);
    return is_open;
}

static void check_index(const char *scratch, const char *path)
{
    char config_path[PATH_MAX];
    snprintf(config_path, sizeof config_path, "%.*s.json",
             (int)(strlen(path) - strlen(INDEX_SUFFIX)), path);
    json_t *index = read_json(path), *config = read_json(config_path), *weight_map, *shard;
    json_int_t total_bytes;
    assert_false(json_unpack(index, "{s{sI} so}", "metadata", "total_size", &total_bytes,
                             "weight_map", &weight_map));
    struct checkpoint checkpoint;
    write_config(scratch, config);
    assert_true(checkpoint_open(&checkpoint, scratch, true, &(struct error){0}));
    assert_int_equal(checkpoint.sizes.bytes, total_bytes);

    json_t *tiny = read_json(TINY "/config.json");
    json_object_del(tiny, "layer_types");
    json_object_set(tiny, "num_hidden_layers", json_object_get(config, "num_hidden_layers"));
    write_config(scratch, tiny);
    assert_true(opens_with(scratch, weight_map, ""));
    const char *name;
    json_object_foreach(weight_map, name, shard)
    {
        if (opens_with(scratch, weight_map, name)) fail_msg("%s is not read", name);
    }
    json_decref(tiny);
    json_decref(config);
    json_decref(index);
}

static void an_index_lists_exactly_the_tensors_that_are_read(void **state)
{
    glob_t found;
    find_files("*" INDEX_SUFFIX, 0, &found);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++)
        check_index(*state, found.gl_pathv[i]);
    globfree(&found);
    if (count == 0) skip();
}

int main(int argc, char **argv)
{
    if (argc > 1) configs_folder = argv[1];
    const struct CMUnitTest tests[] = {
        folder_test(every_config_is_understood_or_refused_by_name),
        folder_test(an_index_lists_exactly_the_tensors_that_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
