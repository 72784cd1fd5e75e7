"""The tiny checkpoints that make_fixtures.py writes, as data. docs/models.md lists their jobs."""

from dataclasses import dataclass, field
from typing import Any

FIRST_SPECIAL_ID = 304  # after 256 bytes and 48 merges


@dataclass(frozen=True)
class SpecialTokens:
    names: list[str]  # from FIRST_SPECIAL_ID on
    ends: list[str]  # of generation_config.json; the first is the tokenizer's own
    begin: str | None = None

    def id_of(self, name: str) -> int:
        return FIRST_SPECIAL_ID + self.names.index(name)


@dataclass(frozen=True)
class Fixture:
    name: str
    model_type: str
    config: dict[str, Any]
    dtype: str = "bfloat16"
    save_options: dict[str, Any] = field(default_factory=dict)
    # Writes `config` as it stands here, so that sluice must supply what transformers would.
    keeps_spelling: bool = False
    mxfp4: bool = False
    tokenizer: SpecialTokens | None = None


SMALL = {
    "vocab_size": 131,
    "max_position_embeddings": 2048,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
}
GPT_OSS = SMALL | {
    "hidden_size": 32,
    "intermediate_size": 64,
    "sliding_window": 24,
    "swiglu_limit": 2.0,  # low enough to be reached
}
QWEN3_MOE = SMALL | {"hidden_size": 40, "moe_intermediate_size": 24, "num_experts_per_tok": 2}
GEMMA = SMALL | {"query_pre_attn_scalar": 24, "sliding_window": 12}
GEMMA3 = GEMMA | {"num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 1}
SMALLEST_VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 4,
    "patch_size": 2,
    "vision_use_head": False,
}

ALL = [
    Fixture(
        "tiny-llama",
        "llama",
        {
            "vocab_size": 315,  # the last eight rows have no token
            "max_position_embeddings": 2048,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 64,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": True,
            "bos_token_id": FIRST_SPECIAL_ID,
            "eos_token_id": FIRST_SPECIAL_ID + 1,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 10000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
        },
        tokenizer=SpecialTokens(
            ["<|begin|>", "<|end|>", "<|end_of_turn|>"],
            ends=["<|end|>", "<|end_of_turn|>"],
            begin="<|begin|>",
        ),
    ),
    Fixture(
        "sharded-fp16",
        "llama",
        SMALL
        | {
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "head_dim": 40,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_theta": 50000.0,
            "rope_scaling": {"type": "linear", "factor": 2.0},
        },
        dtype="float16",
        save_options={"max_shard_size": "50KB"},
        keeps_spelling=True,
    ),
    Fixture(
        "wide-head-fp32",
        "llama",
        {
            "vocab_size": 100,
            "max_position_embeddings": 2048,
            "hidden_size": 32,
            "intermediate_size": 40,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "head_dim": 128,
            "rms_norm_eps": 0.01,  # large enough to matter
        },
        dtype="float32",
    ),
    Fixture(
        "tiny-gpt-oss",
        "gpt_oss",
        GPT_OSS
        | {
            "vocab_size": 315,
            "head_dim": 64,
            "num_local_experts": 8,
            "num_experts_per_tok": 4,
            "layer_types": ["sliding_attention", "full_attention"],
            "eos_token_id": FIRST_SPECIAL_ID,
            "rope_theta": 150000,
            "rope_scaling": {
                "rope_type": "yarn",
                "factor": 32.0,
                "truncate": False,
                "original_max_position_embeddings": 64,
            },
        },
        keeps_spelling=True,
        mxfp4=True,
        tokenizer=SpecialTokens(
            ["<|return|>", "<|call|>", "<|endoftext|>", "<|end|>"], ends=["<|return|>"]
        ),
    ),
    Fixture(
        "gpt-oss-bf16",
        "gpt_oss",
        GPT_OSS
        | {
            "max_position_embeddings": 131072,
            "intermediate_size": 40,
            "num_local_experts": 5,
            "num_experts_per_tok": 2,
        },
    ),
    Fixture("mistral", "mistral", SMALL | {"sliding_window": 19}, keeps_spelling=True),
    Fixture(
        "qwen2",
        "qwen2",
        SMALL
        | {
            "use_sliding_window": True,
            "sliding_window": 33,
            "max_window_layers": 1,
            "rope_scaling": {
                "type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 512,
            },
        },
        keeps_spelling=True,
    ),
    Fixture("qwen3", "qwen3", SMALL | {"tie_word_embeddings": True, "rope_theta": 1e6}),
    Fixture(
        "qwen3-moe",
        "qwen3_moe",
        QWEN3_MOE | {"num_experts": 6, "norm_topk_prob": True, "mlp_only_layers": [1]},
        keeps_spelling=True,
    ),
    Fixture(
        "qwen3-moe-fused",
        "qwen3_moe",
        QWEN3_MOE | {"num_experts": 5, "norm_topk_prob": False, "decoder_sparse_step": 2},
        save_options={"save_original_format": False},
    ),
    Fixture(
        "gemma2",
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 5.0, "final_logit_softcapping": 4.0},
        keeps_spelling=True,
    ),
    Fixture(
        "gemma3",
        "gemma3_text",
        GEMMA3
        | {
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 50000.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
            },
        },
    ),
    Fixture(
        "gemma3-multimodal",
        "gemma3",
        {
            "text_config": GEMMA3
            | {"sliding_window_pattern": 3, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
            "vision_config": SMALLEST_VISION,
            "mm_tokens_per_image": 4,
        },
        keeps_spelling=True,
    ),
]
