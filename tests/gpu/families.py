"""A config of each family for the comparison with transformers: a published model's widths and
heads, with few layers, a small vocabulary, and windows that the compared texts outgrow."""


def widths(hidden: int, mlp: int, heads: int, kv_heads: int, head_size: int) -> dict[str, object]:
    return {
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_size,
    }


COMMON = {"num_hidden_layers": 4, "vocab_size": 32000, "max_position_embeddings": 131072}
WINDOW = {"sliding_window": 128}

BY_MODEL_TYPE = {
    "llama": widths(4096, 14336, 32, 8, 128),
    "mistral": widths(4096, 14336, 32, 8, 128) | WINDOW,
    "qwen2": widths(3584, 18944, 28, 4, 128),
    "qwen3": widths(1024, 3072, 16, 8, 128) | {"tie_word_embeddings": True},
    "qwen3_moe": widths(2048, 6144, 32, 4, 128)
    | {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    | {"norm_topk_prob": True, "num_hidden_layers": 2},
    "gemma2": widths(2304, 9216, 8, 4, 256) | WINDOW,
    "gemma3_text": widths(1152, 6912, 4, 1, 256) | WINDOW | {"sliding_window_pattern": 2},
    # transformers 5.17 takes swiglu_limit to be 7, whatever the config says.
    "gpt_oss": widths(2880, 2880, 64, 8, 64)
    | WINDOW
    | {"num_local_experts": 32, "num_experts_per_tok": 4, "swiglu_limit": 7.0}
    | {"quantization_config": {"quant_method": "mxfp4"}, "num_hidden_layers": 2},
}

TINY = widths(64, 64, 4, 2, 32) | {"vocab_size": 512, "num_hidden_layers": 2}
TINY_EXPERTS = {"num_experts": 12, "num_local_experts": 8, "moe_intermediate_size": 32}


def shrink(config: dict[str, object]) -> dict[str, object]:
    """The same family at the size of a rehearsal."""
    experts = {key: value for key, value in TINY_EXPERTS.items() if key in config}
    return config | TINY | experts | {"eos_token_id": 2}


def config_of(model_type: str) -> dict[str, object]:
    return {"model_type": model_type} | COMMON | BY_MODEL_TYPE[model_type]
