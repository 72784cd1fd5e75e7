/* Checkpoint files as they may arrive: missing, cut off, mismatched or hostile. */
#include "model/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "kernels/reference/reference.h"
#include "model/model.h"
#include "model/path.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

enum { WIDTH = 8, MATRIX_BYTES = WIDTH * WIDTH * 2, DATA_BYTES = 3 * MATRIX_BYTES };

#define SINGLE "model.safetensors"
#define INDEX "model.safetensors.index.json"
#define EMBEDDING "model.embed_tokens.weight"
#define HEAD "lm_head.weight"

static json_t *matrix_at(int begin)
{
    return json_pack("{ss s[ii] s[ii]}", "dtype", "BF16", "shape", WIDTH, WIDTH, "data_offsets",
                     begin, begin + MATRIX_BYTES);
}

/* Writes the config of a tied model whose every width is 8, and returns its header. */
static json_t *start_model(const char *folder)
{
    file_write_string(folder, "config.json",
                      "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"vocab_size\": 8,"
                      "\"hidden_size\": 8, \"intermediate_size\": 8, \"num_attention_heads\": 1,"
                      "\"tie_word_embeddings\": true}");
    static const char *const modules[] = {
        "embed_tokens",
        "norm",
        "layers.0.input_layernorm",
        "layers.0.post_attention_layernorm",
        "layers.0.self_attn.q_proj",
        "layers.0.self_attn.k_proj",
        "layers.0.self_attn.v_proj",
        "layers.0.self_attn.o_proj",
        "layers.0.mlp.gate_proj",
        "layers.0.mlp.up_proj",
        "layers.0.mlp.down_proj",
    };
    json_t *header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        char name[64];
        snprintf(name, sizeof name, "model.%s.weight", modules[i]);
        json_object_set_new(header, name,
                            strstr(name, "norm")
                                ? json_pack("{ss s[i] s[ii]}", "dtype", "F32", "shape", WIDTH,
                                            "data_offsets", 0, WIDTH * 4)
                                : matrix_at(0));
    }
    return header;
}

/* The data are three matrices, of which the first two are equal. Frees `header`, and returns the
 * file's size. */
static size_t save(const char *folder, const char *name, json_t *header)
{
    char *text = json_dumps(header, 0);
    uint64_t length = strlen(text);
    struct buffer file = {0};
    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, text, length);
    buffer_append(&file, (char[DATA_BYTES]){[DATA_BYTES - 1] = 1}, DATA_BYTES);
    file_write(folder, name, file.data, file.length);
    buffer_free(&file);
    free(text);
    json_decref(header);
    return sizeof length + length + DATA_BYTES;
}

static void assert_refused(const char *folder, const char *file, const char *cause)
{
    struct error error;
    assert_false(checkpoint_open(&(struct checkpoint){0}, folder, false, &error));
    assert_error_names(&error, file);
    assert_error_names(&error, cause);
}

static struct checkpoint inspect(const char *folder)
{
    struct checkpoint checkpoint;
    struct error error;
    if (!checkpoint_open(&checkpoint, folder, false, &error)) fail_msg("%s", error.message);
    checkpoint_close(&checkpoint);
    return checkpoint;
}

static void a_missing_or_foreign_file_is_named(void **state)
{
    assert_refused(*state, "config.json", "No such file");
    json_decref(start_model(*state));
    assert_refused(*state, SINGLE, "No such file");

    char path[PATH_MAX];
    assert_true(path_join(path, *state, SINGLE, &(struct error){0}));
    assert_int_equal(mkfifo(path, S_IRWXU), 0);
    assert_refused(*state, SINGLE, "not a regular file");
    assert_int_equal(remove(path), 0);

    file_write_string(*state, SINGLE, "version 1\noid sha256:4d7a\nsize 269060552\n");
    assert_refused(*state, SINGLE, "not a safetensors file");
    file_write(*state, SINGLE, "\2\0\0\0\0\0\0\0[]", 10);
    assert_refused(*state, SINGLE, "not a JSON object");
}

static void a_file_that_is_cut_off_anywhere_is_refused(void **state)
{
    json_t *header = start_model(*state);
    json_object_set_new(header, "unused", matrix_at(DATA_BYTES - MATRIX_BYTES));
    off_t length = (off_t)save(*state, SINGLE, header);
    char path[PATH_MAX];
    assert_true(path_join(path, *state, SINGLE, &(struct error){0}));
    while (length > 0) {
        assert_int_equal(truncate(path, --length), 0);
        assert_refused(*state, SINGLE, "cut off");
    }
}

static void a_wrong_entry_is_named_with_its_fault(void **state)
{
    static const char *const cases[][3] = {
        {"dtype", "\"F8_E4M3\"", "dtype F8_E4M3 is not supported"},
        {"dtype", "7", "no dtype"},
        {"dtype", "\"F32\"", "do not match its shape"},
        {"shape", "[16, 4]", "16 x 4, but config.json implies 8 x 8"},
        {"shape", "[4294967304, 8]", "4294967304 x 8"},
        {"shape", "[8, 8, 1]", "has 3 dimensions, not 2"},
        {"data_offsets", "[0, 126]", "do not match its shape"},
        {"data_offsets", "[-128, 0]", "no valid data_offsets"},
        {"data_offsets", "[128, 0]", "no valid data_offsets"},
        {"data_offsets", "[0]", "no valid data_offsets"},
        {"data_offsets", "[9223372036854775679, 9223372036854775807]", "cut off"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *header = start_model(*state);
        json_object_set_new(json_object_get(header, EMBEDDING), cases[i][0],
                            json_loads(cases[i][1], JSON_DECODE_ANY, NULL));
        save(*state, SINGLE, header);
        assert_refused(*state, SINGLE, cases[i][2]);
        assert_refused(*state, SINGLE, EMBEDDING);
    }
}

static void a_missing_tensor_is_named(void **state)
{
    json_t *header = start_model(*state);
    json_object_del(header, "model.layers.0.mlp.up_proj.weight");
    save(*state, SINGLE, header);
    assert_refused(*state, SINGLE, "tensor model.layers.0.mlp.up_proj.weight is missing");
}

static void shards_must_be_present_and_in_the_folder(void **state)
{
    save(*state, "inner/part", start_model(*state));
    save(*state, "part", start_model(*state));
    file_write_string(*state, INDEX, "{\"weight_map\": {\"a\": \"part\", \"b\": \"part\"}}");
    assert_int_equal(inspect(*state).sizes.parameter_count, 8 * WIDTH * WIDTH + 3 * WIDTH);

    file_write_string(*state, INDEX, "{\"weight_map\": {\"a\": \"part\", \"b\": \"lost\"}}");
    assert_refused(*state, "/lost", "No such file");
    file_write_string(*state, INDEX, "{\"weight_map\": {\"a\": \"inner/../part\"}}");
    assert_refused(*state, INDEX, "not a file in this folder");
    file_write_string(*state, INDEX, "{\"weight_map\": {\"a\": \"..\"}}");
    assert_refused(*state, INDEX, "not a file in this folder");
    file_write_string(*state, INDEX, "{\"weight_map\": {\"a\": \"part\\u0000x\"}}");
    assert_refused(*state, INDEX, "not a file in this folder");
    file_write_string(*state, INDEX, "{\"weight_map\": []}");
    assert_refused(*state, INDEX, "no weight_map");
}

static void tables_are_tied_unless_the_file_holds_two_that_differ(void **state)
{
    for (int copy = 1; copy <= 2; copy++) {
        json_t *header = start_model(*state);
        json_object_set_new(header, HEAD, matrix_at(copy * MATRIX_BYTES));
        save(*state, SINGLE, header);
        assert_int_equal(inspect(*state).config.tied_head, copy == 1);
    }
    json_t *header = start_model(*state);
    json_object_del(header, EMBEDDING);
    json_object_set_new(header, HEAD, matrix_at(0));
    save(*state, SINGLE, header);
    assert_true(inspect(*state).config.tied_head);
}

static void a_multimodal_model_is_found_under_either_prefix(void **state)
{
    static const char *const prefixes[] = {"language_model.", "model.language_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        json_t *plain = start_model(*state), *header = json_object(), *entry;
        json_object_del(plain, "__metadata__");
        const char *name;
        json_object_foreach(plain, name, entry)
        {
            char prefixed[MAX_NAME_BYTES];
            snprintf(prefixed, sizeof prefixed, "%s%s", prefixes[i], name);
            json_object_set(header, prefixed, entry);
        }
        json_object_set_new(header, i == 0 ? "language_model." HEAD : HEAD,
                            matrix_at(2 * MATRIX_BYTES));
        json_decref(plain);
        save(*state, SINGLE, header);
        assert_false(inspect(*state).config.tied_head);
    }
}

static uint64_t dummy_bytes(const char *folder, const char *config, uint64_t parameter_count)
{
    file_write_string(folder, "config.json", config);
    struct checkpoint checkpoint;
    assert_true(checkpoint_open(&checkpoint, folder, true, &(struct error){0}));
    assert_int_equal(checkpoint.sizes.parameter_count, parameter_count);
    return checkpoint.sizes.bytes;
}

static void mxfp4_is_counted_at_its_true_size(void **state)
{
    const uint64_t count = 116829156672; /* gpt-oss-120b */
    assert_int_equal(dummy_bytes(*state, "{\"model_type\": \"gpt_oss\"}", count), 2 * count);
    assert_int_equal(dummy_bytes(*state,
                                 "{\"model_type\": \"gpt_oss\", \"quantization_config\": "
                                 "{\"quant_method\": \"mxfp4\"}}",
                                 count),
                     65248815744);
}

static void int8_is_counted_at_its_true_size_and_refused_on_a_gpu(void **state)
{
    file_write_string(*state, "config.json", "{\"model_type\": \"llama\"}");
    struct checkpoint checkpoint;
    struct error error;
    assert_true(checkpoint_open(&checkpoint, *state, true, &error));
    struct sluice_device device = {.description = "some card"};
    assert_false(checkpoint_quantize(&checkpoint, &device, &error));
    assert_non_null(strstr(error.message, "only on the CPU, and the device is some card"));

    device.is_host = true;
    assert_true(checkpoint_quantize(&checkpoint, &device, &error));
    const uint64_t gains = UINT64_C(65) * 4096, weights = checkpoint.sizes.parameter_count - gains;
    assert_int_equal(checkpoint.sizes.bytes, 2 * gains + weights / 32 * 33);
}

static void dummy_weights_need_only_the_config(void **state)
{
    dummy_bytes(*state, "{\"model_type\": \"llama\"}", 6738415616); /* Llama 2 7B */
}

static void loading_shows_its_progress_up_to_the_whole(void **state)
{
    (void)state;
    struct checkpoint checkpoint;
    struct error error;
    assert_true(checkpoint_open(&checkpoint, "tests/fixtures/tiny-gpt-oss", false, &error));
    checkpoint.shows_progress = true;
    struct sluice_device *device = reference_device_open(&error);
    FILE *log = tmpfile();
    int real_stderr = dup(STDERR_FILENO);
    assert_true(device && log && real_stderr >= 0);
    dup2(fileno(log), STDERR_FILENO);
    struct model *model =
        model_load(&checkpoint, device, &(struct backend_limits){1, 1, 1}, &error);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);

    char shown[128] = "";
    assert_true(pread(fileno(log), shown, sizeof shown - 1, 0) > 0);
    assert_non_null(strstr(shown, "loaded 0.2 of 0.2 MB\n"));
    fclose(log);
    model_free(model);
    device->ops->close(device);
    checkpoint_close(&checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(a_missing_or_foreign_file_is_named),
        folder_test(a_file_that_is_cut_off_anywhere_is_refused),
        folder_test(a_wrong_entry_is_named_with_its_fault),
        folder_test(a_missing_tensor_is_named),
        folder_test(shards_must_be_present_and_in_the_folder),
        folder_test(tables_are_tied_unless_the_file_holds_two_that_differ),
        folder_test(a_multimodal_model_is_found_under_either_prefix),
        folder_test(mxfp4_is_counted_at_its_true_size),
        folder_test(int8_is_counted_at_its_true_size_and_refused_on_a_gpu),
        folder_test(dummy_weights_need_only_the_config),
        cmocka_unit_test(loading_shows_its_progress_up_to_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
