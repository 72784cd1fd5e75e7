#include "model/family.h"

#define STRINGIZE(...) #__VA_ARGS__

/* clang-format off */

const char COMMON_DEFAULTS[] = STRINGIZE({
    "num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32,
    "num_key_value_heads": null, "head_dim": null, "rms_norm_eps": 1e-6,
    "tie_word_embeddings": false, "eos_token_id": null,
    "rope_theta": 10000, "rope_scaling": null, "rope_parameters": null,
    "partial_rotary_factor": null, "original_max_position_embeddings": null,
    "quantization_config": null, "per_layer_config": null,
    "is_causal": true, "use_bidirectional_attention": false
});

static const char GEMMA3_DEFAULTS[] = STRINGIZE({
    "vocab_size": 262208, "max_position_embeddings": 131072, "eos_token_id": 1,
    "num_hidden_layers": 26, "hidden_size": 2304, "intermediate_size": 9216,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh", "attention_bias": false,
    "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "final_logit_softcapping": null,
    "sliding_window": 4096, "sliding_window_pattern": 6, "layer_types": null,
    "rope_theta": 1000000, "rope_local_base_freq": 10000
});

#define GEMMA_TRAITS .output_norms = true, .gains_add_one = true, .scales_embedding = true

const struct family FAMILIES[] = {
    {
        .model_type = "gpt_oss",
        .architecture = "GptOssForCausalLM",
        .traits = {.sinks = true, .interleaved_experts = true},
        .defaults = STRINGIZE({
            "vocab_size": 201088, "max_position_embeddings": 131072,
            "num_hidden_layers": 36, "hidden_size": 2880, "intermediate_size": 2880,
            "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64,
            "rms_norm_eps": 1e-5, "attention_bias": true,
            "num_local_experts": 128, "num_experts_per_tok": 4,
            "swiglu_limit": 7, "swiglu_alpha": 1.702,
            "sliding_window": 128, "layer_types": null,
            "rope_theta": 150000,
            "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                "original_max_position_embeddings": 4096}
        }),
        .fixed = STRINGIZE({"sliding_window_pattern": 2}),
        .stop_names = {"<|return|>", "<|call|>", "<|endoftext|>"},
    },
    {
        .model_type = "llama",
        .architecture = "LlamaForCausalLM",
        .defaults = STRINGIZE({
            "vocab_size": 32000, "max_position_embeddings": 2048, "eos_token_id": 2,
            "intermediate_size": 11008, "hidden_act": "silu",
            "attention_bias": false, "mlp_bias": false
        }),
    },
    {
        .model_type = "mistral",
        .architecture = "MistralForCausalLM",
        .defaults = STRINGIZE({
            "vocab_size": 32000, "max_position_embeddings": 131072, "eos_token_id": 2,
            "intermediate_size": 14336, "num_key_value_heads": 8, "hidden_act": "silu",
            "sliding_window": 4096, "layer_types": null
        }),
    },
    {
        .model_type = "qwen2",
        .architecture = "Qwen2ForCausalLM",
        .traits = {.qkv_bias = true},
        .defaults = STRINGIZE({
            "vocab_size": 151936, "max_position_embeddings": 32768,
            "intermediate_size": 22016, "num_key_value_heads": 32, "hidden_act": "silu",
            "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
            "layer_types": null
        }),
    },
    {
        .model_type = "qwen3",
        .architecture = "Qwen3ForCausalLM",
        .traits = {.head_norms = true},
        .defaults = STRINGIZE({
            "vocab_size": 151936, "max_position_embeddings": 32768,
            "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
            "hidden_act": "silu", "attention_bias": false,
            "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
            "layer_types": null
        }),
    },
    {
        .model_type = "qwen3_moe",
        .architecture = "Qwen3MoeForCausalLM",
        .traits = {.head_norms = true},
        .defaults = STRINGIZE({
            "vocab_size": 151936, "max_position_embeddings": 32768,
            "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 6144,
            "num_key_value_heads": 4, "hidden_act": "silu", "attention_bias": false,
            "num_experts": 128, "num_local_experts": null, "num_experts_per_tok": 8,
            "moe_intermediate_size": 768, "norm_topk_prob": false,
            "decoder_sparse_step": 1, "mlp_only_layers": [],
            "use_sliding_window": false, "sliding_window": 4096
        }),
    },
    {
        .model_type = "gemma2",
        .architecture = "Gemma2ForCausalLM",
        .traits = {GEMMA_TRAITS},
        .defaults = STRINGIZE({
            "vocab_size": 256000, "max_position_embeddings": 8192, "eos_token_id": 1,
            "num_hidden_layers": 26, "hidden_size": 2304, "intermediate_size": 9216,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
            "hidden_activation": "gelu_pytorch_tanh", "attention_bias": false,
            "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
            "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
            "sliding_window": 4096, "layer_types": null
        }),
        .fixed = STRINGIZE({"sliding_window_pattern": 2}),
    },
    {
        .model_type = "gemma3_text",
        .architecture = "Gemma3ForCausalLM",
        .traits = {GEMMA_TRAITS, .head_norms = true},
        .defaults = GEMMA3_DEFAULTS,
    },
    {
        .model_type = "gemma3",
        .architecture = "Gemma3ForConditionalGeneration",
        .text_model_type = "gemma3_text",
        .traits = {GEMMA_TRAITS, .head_norms = true},
        .defaults = GEMMA3_DEFAULTS,
        .fixed = STRINGIZE({"final_logit_softcapping": null}),
    },
    {0},
};

/* clang-format on */
