#include "tests/model/config_text.h"

static void absent_and_null_keys_take_the_defaults_of_transformers(void **state)
{
    struct model_config config =
        read_config(*state, "'head_dim': null, 'num_key_value_heads': null, 'rope_scaling': null");
    assert_int_equal(config.shape.layer_count, 32);
    assert_int_equal(config.shape.vocab_size, 32000);
    assert_int_equal(config.shape.mlp_size, 11008);
    assert_int_equal(config.shape.kv_heads, 32);
    assert_int_equal(config.shape.head_size, 128);
    assert_int_equal(config.context_length, 2048);
    assert_close(config.shape.norm_epsilon, 1e-6f, 0);
    assert_close(config.rope[LAYER_FULL].theta, 10000, 0);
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

#define TYPE(name) "'model_type': '" name "', 'num_hidden_layers': 6"
#define SLIDES ", 'use_sliding_window': true"
#define LISTED ", 'num_hidden_layers': 2, 'layer_types': ['full_attention', 'sliding_attention']"

static void every_family_has_usable_defaults(void **state)
{
    for (const struct family *family = FAMILIES; family->model_type; family++) {
        char members[64];
        snprintf(members, sizeof members, "'model_type': '%s'", family->model_type);
        struct model_config config = read_config(*state, members);
        assert_true(config.shape.vocab_size > 0 && config.context_length > 0);
    }
}

static void each_spelling_says_which_layers_slide(void **state)
{
    static const struct {
        const char *members, *kinds;
        uint32_t window;
    } cases[] = {
        {TYPE("llama") ", 'sliding_window': 9", "FFFFFF", 0},
        {TYPE("mistral"), "wwwwww", 4096},
        {TYPE("mistral") ", 'sliding_window': null", "FFFFFF", 0},
        {TYPE("mistral") LISTED, "Fw", 4096},
        {TYPE("qwen2") ", 'sliding_window': 9, 'max_window_layers': 2", "FFFFFF", 0},
        {TYPE("qwen2") ", 'use_sliding_window': false, 'max_window_layers': 0", "FFFFFF", 0},
        {TYPE("qwen2") SLIDES, "FFFFFF", 0},
        {TYPE("qwen2") SLIDES ", 'sliding_window': 9, 'max_window_layers': 2", "FFwwww", 9},
        {TYPE("qwen3") SLIDES ", 'max_window_layers': 0", "wwwwww", 4096},
        {TYPE("qwen3") SLIDES LISTED, "Fw", 4096},
        {TYPE("qwen3_moe") SLIDES ", 'max_window_layers': 2", "wwwwww", 4096},
        {TYPE("gpt_oss"), "wFwFwF", 128},
        {TYPE("gpt_oss") LISTED, "Fw", 128},
        {TYPE("gemma2") ", 'sliding_window_pattern': 3", "wFwFwF", 4096},
        {TYPE("gemma3_text"), "wwwwwF", 4096},
        {TYPE("gemma3_text") ", 'sliding_window_pattern': 3", "wwFwwF", 4096},
        {TYPE("gemma3_text") ", 'sliding_window_pattern': 2" LISTED, "Fw", 4096},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct backend_shape shape = read_config(*state, cases[i].members).shape;
        char kinds[MAX_LAYERS + 1] = "";
        for (uint32_t layer = 0; layer < shape.layer_count; layer++)
            kinds[layer] = shape.layer_kinds[layer] == LAYER_WINDOW ? 'w' : 'F';
        assert_string_equal(kinds, cases[i].kinds);
        assert_int_equal(shape.window, cases[i].window);
    }
}

static void dense_layers_may_stand_among_those_with_experts(void **state)
{
    struct model_config config = read_config(
        *state, TYPE("qwen3_moe") ", 'decoder_sparse_step': 2, 'mlp_only_layers': [3, 99, -1]");
    assert_memory_equal(config.layer_has_experts, ((bool[]){0, 1, 0, 0, 0, 1}), 6 * sizeof(bool));
    assert_int_equal(config.shape.mlp_size, 6144);
    assert_int_equal(config.shape.experts.mlp_size, 768);
    assert_int_equal(read_config(*state, TYPE("qwen3_moe")).shape.mlp_size, 0);
    config = read_config(*state, TYPE("qwen3_moe") ", 'num_experts': 0");
    assert_false(config.layer_has_experts[0] || config.shape.experts.per_token);
    config = read_config(*state, TYPE("qwen3_moe") ", 'num_local_experts': 9");
    assert_int_equal(config.shape.experts.count, 9);
}

static void a_multimodal_model_is_its_text_config(void **state)
{
    struct model_config config =
        read_config(*state, "'model_type': 'gemma3', 'eos_token_id': [1, 106], 'head_dim': 8, "
                            "'text_config': {'hidden_size': 2560, 'final_logit_softcapping': 30}");
    assert_int_equal(config.shape.hidden_size, 2560);
    assert_int_equal(config.shape.head_size, 256);
    assert_int_equal(config.shape.vocab_size, 262208);
    assert_close(config.shape.logit_softcap, 0, 0);
    assert_true(config.tied_head);
    assert_int_equal(config.eos_count, 2);
}

static void a_null_softcap_is_off(void **state)
{
    struct backend_shape shape =
        read_config(*state, TYPE("gemma2") ", 'final_logit_softcapping': null").shape;
    assert_close(shape.attention_softcap, 50, 0);
    assert_close(shape.logit_softcap, 0, 0);
}

#define MXFP4 ", 'quantization_config': {'quant_method': 'mxfp4'}"

static void what_is_not_supported_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'model_type': 'mixtral'", "model_type \"mixtral\""},
        {"'model_type': null", "model_type is missing"},
        {"'architectures': ['LlamaForTokenClassification']", "LlamaForTokenClassification"},
        {"'hidden_act': 'gelu'", "hidden_act \"gelu\""},
        {"'quantization_config': {'quant_method': 'awq'}", "quantization_config (awq)"},
        {TYPE("qwen3_moe") MXFP4, "quantization_config (mxfp4)"},
        {TYPE("gpt_oss") MXFP4 ", 'intermediate_size': 40", "multiples of 32"},
        {TYPE("gpt_oss") ", 'swiglu_alpha': 1", "swiglu_alpha 1"},
        {TYPE("gpt_oss") ", 'num_local_experts': 3", "more than the 3 experts"},
        {TYPE("gpt_oss") ", 'num_experts_per_tok': 17", "num_experts_per_tok"},
        {TYPE("gpt_oss") ", 'sliding_window': null", "sliding_window is null"},
        {TYPE("gpt_oss") ", 'layer_types': ['full_attention']", "all 6 layers"},
        {TYPE("qwen3") LISTED, "use_sliding_window is false"},
        {TYPE("qwen3") LISTED ", 'layer_types': ['linear_attention', 1]", "\"linear_attention\""},
        {TYPE("qwen3_moe") ", 'mlp_only_layers': ['1']", "mlp_only_layers"},
        {TYPE("gemma2") ", 'hidden_activation': 'gelu'", "hidden_activation \"gelu\""},
        {TYPE("gemma3_text") ", 'use_bidirectional_attention': true", "bidirectional"},
        {TYPE("gemma3") ", 'text_config': {'model_type': 'gemma2'}", "\"gemma2\""},
        {TYPE("gemma3") ", 'quantization_config': {'quant_method': 'fp8'}", "(fp8)"},
        {"'is_causal': false", "is_causal"},
        {"'per_layer_config': {'0': {'head_dim': 8}}", "per_layer_config"},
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
    assert_all_refused(*state, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(absent_and_null_keys_take_the_defaults_of_transformers),
        folder_test(end_tokens_of_both_files_are_joined),
        folder_test(every_family_has_usable_defaults),
        folder_test(each_spelling_says_which_layers_slide),
        folder_test(dense_layers_may_stand_among_those_with_experts),
        folder_test(a_multimodal_model_is_its_text_config),
        folder_test(a_null_softcap_is_off),
        folder_test(what_is_not_supported_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
