#include "model/config.h"

#include "tests/support/errors.h"
#include "tests/support/files.h"

/* Reads a Llama config with `members` added. Where a key comes twice, the last one counts. */
static bool try_read(const char *folder, const char *members, struct model_config *config,
                     struct error *error)
{
    char text[1024];
    snprintf(text, sizeof text, "{'model_type': 'llama'%s%s}", *members ? ", " : "", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    file_write_string(folder, "config.json", text);
    return config_read(config, folder, error);
}

static struct model_config read_config(const char *folder, const char *members)
{
    struct model_config config;
    struct error error;
    if (!try_read(folder, members, &config, &error)) fail_msg("%s", error.message);
    return config;
}

static void absent_and_null_keys_take_the_defaults_of_transformers(void **state)
{
    struct model_config config =
        read_config(*state, "'head_dim': null, 'num_key_value_heads': null, 'rope_scaling': null");
    assert_int_equal(config.layer_count, 32);
    assert_int_equal(config.vocab_size, 32000);
    assert_int_equal(config.mlp_size, 11008);
    assert_int_equal(config.kv_heads, 32);
    assert_int_equal(config.head_size, 128);
    assert_int_equal(config.context_length, 2048);
    assert_close(config.norm_epsilon, 1e-6, 0);
    assert_close(config.rope.theta, 10000, 0);
    assert_false(config.tied_head || config.attention_bias || config.mlp_bias);
    assert_int_equal(config.eos_count, 1);
    assert_int_equal(config.eos_tokens[0], 2);
}

static void end_tokens_of_both_files_are_joined(void **state)
{
    assert_int_equal(read_config(*state, "'eos_token_id': null").eos_count, 0);
    file_write_string(*state, "generation_config.json", "{\"eos_token_id\": [9, 7, 32000, -1]}");
    assert_int_equal(read_config(*state, "").eos_count, 2);
    struct model_config config = read_config(*state, "'eos_token_id': [5, 7]");
    assert_int_equal(config.eos_count, 3);
    assert_memory_equal(config.eos_tokens, ((uint32_t[]){5, 7, 9}), 3 * sizeof(uint32_t));

    struct error error;
    file_write_string(*state, "generation_config.json", "{\"eos_token_id\": \"</s>\"}");
    assert_false(try_read(*state, "", &config, &error));
    assert_error_names(&error, "generation_config.json: eos_token_id");
}

#define LLAMA3 "'factor': 8, 'low_freq_factor': 1.0, 'high_freq_factor': 4.0"
#define ORIGINAL "'original_max_position_embeddings'"

static void every_spelling_gives_the_frequencies_of_transformers(void **state)
{
    static const char *const spellings[] = {
        "'rope_theta': 5e5, 'rope_scaling': {'type': 'llama3', " LLAMA3 ", " ORIGINAL ": 8192}",
        "'rope_theta': 500000, 'rope_scaling': {'rope_type': 'llama3', 'type': 'linear', " LLAMA3
        "}, 'max_position_embeddings': 8192",
        "'rope_theta': 1, 'rope_scaling': {}, 'rope_parameters': {'rope_theta': 5e5, "
        "'rope_type': 'llama3', " LLAMA3 ", " ORIGINAL ": 1}, " ORIGINAL ": 8192",
        "'rope_parameters': {'rope_type': 'default'}, 'rope_scaling': {'rope_theta': 5e5, "
        "'rope_type': 'llama3', " LLAMA3 ", " ORIGINAL ": 8192}",
    };
    /* Llama 3.1's, on both sides of both ends of the blend. */
    static const uint32_t pairs[] = {1, 28, 29, 34, 35, 63};
    static const double want[] = {0.814617217,    0.00321144611,  0.00216657063,
                                  0.000178507791, 9.55621217e-05, 3.06892588e-07};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct model_config config = read_config(*state, spellings[i]);
        float got[64];
        rope_frequencies(&config.rope, config.head_size, got);
        for (size_t at = 0; at < COUNT_OF(pairs); at++)
            assert_close(got[pairs[at]] / want[at], 1, 3e-7);
    }
}

static void what_is_not_supported_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'model_type': 'qwen3'", "model_type \"qwen3\""},
        {"'model_type': null", "model_type is missing"},
        {"'architectures': ['LlamaForTokenClassification']", "LlamaForTokenClassification"},
        {"'hidden_act': 'gelu'", "hidden_act \"gelu\""},
        {"'quantization_config': {'quant_method': 'awq'}", "quantization_config (awq)"},
        {"'rope_scaling': {'type': 'dynamic', 'factor': 2}", "rope_type \"dynamic\""},
        {"'rope_parameters': {'rope_type': 'yarn'}", "rope_type \"yarn\""},
        {"'rope_parameters': {'full_attention': {}}", "by layer type"},
        {"'rope_scaling': 'linear'", "must be objects"},
        {"'rope_scaling': {'type': 'linear'}", "no factor"},
        {"'rope_scaling': {'type': 'llama3', " LLAMA3 ", 'low_freq_factor': 5}", "is less than"},
        {"'partial_rotary_factor': 0.5", "partial_rotary_factor 0.5"},
        {"'rope_parameters': {'partial_rotary_factor': 0.25}", "partial_rotary_factor 0.25"},
        {"'rope_theta': 0", "rope_theta"},
        {"'head_dim': 63", "head_dim 63"},
        {"'head_dim': 1024", "head_dim 1024"},
        {"'hidden_size': 8", "head_dim 0"},
        {"'intermediate_size': 1001", "intermediate_size 1001"},
        {"'num_key_value_heads': 5", "num_key_value_heads 5"},
        {"'num_attention_heads': 0", "num_attention_heads"},
        {"'vocab_size': 4294967297", "vocab_size"},
        {"'num_hidden_layers': 1.5", "num_hidden_layers"},
        {"'hidden_size': '64'", "hidden_size"},
        {"'mlp_bias': 'no'", "mlp_bias"},
        {"'vocab_size':", "not valid JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct model_config config;
        struct error error;
        if (try_read(*state, cases[i][0], &config, &error)) fail_msg("took %s", cases[i][0]);
        assert_error_names(&error, "/config.json: ");
        assert_error_names(&error, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(absent_and_null_keys_take_the_defaults_of_transformers),
        folder_test(end_tokens_of_both_files_are_joined),
        folder_test(every_spelling_gives_the_frequencies_of_transformers),
        folder_test(what_is_not_supported_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
