"""The names and shapes of the tensors that a config.json implies, as checkpoints are published."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

MXFP4_GROUP = 32

Settings = dict[str, Any]

# transformers' defaults for the keys that decide shapes. model/family.c has all of them.
SIZE_KEYS = (
    "vocab_size",
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
)
DEFAULT_SIZES = {
    "gpt_oss": (201088, 36, 2880, 2880, 64, 8, 64),
    "llama": (32000, 32, 4096, 11008, 32, None, None),
    "mistral": (32000, 32, 4096, 14336, 32, 8, None),
    "qwen2": (151936, 32, 4096, 22016, 32, 32, None),
    "qwen3": (151936, 32, 4096, 22016, 32, 32, 128),
    "qwen3_moe": (151936, 24, 2048, 6144, 32, 4, None),
    "gemma2": (256000, 26, 2304, 9216, 8, 4, 256),
    "gemma3_text": (262208, 26, 2304, 9216, 8, 4, 256),
    "gemma3": (262208, 26, 2304, 9216, 8, 4, 256),
}
DEFAULT_EXPERTS = 128
DEFAULT_MOE_INTERMEDIATE_SIZE = 768


class Content(Enum):
    BF16 = auto()
    MXFP4_BLOCKS = auto()
    MXFP4_SCALES = auto()


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    deviation: float  # of the weights that suit it
    mean: float = 0
    content: Content = Content.BF16


def text_settings(config: Settings) -> Settings:
    """The text model's settings with their defaults. Raises ValueError if it is not supported."""
    family = config.get("model_type")
    if family not in DEFAULT_SIZES:
        raise ValueError(f"model_type {family!r} is not supported")
    method = (config.get("quantization_config") or {}).get("quant_method")
    if method and (family, method) != ("gpt_oss", "mxfp4"):
        raise ValueError(f"quantization_config ({method}) is not supported")
    settings: Settings = dict(zip(SIZE_KEYS, DEFAULT_SIZES[family], strict=True))
    settings["attention_bias"] = family == "gpt_oss"
    settings |= config.get("text_config", {}) if family == "gemma3" else config
    heads = settings["num_attention_heads"]
    return settings | {
        "model_type": family,
        "mxfp4": method is not None,
        "tie_word_embeddings": config.get("tie_word_embeddings", family.startswith("gemma")),
        "num_key_value_heads": settings["num_key_value_heads"] or heads,
        "head_dim": settings["head_dim"] or settings["hidden_size"] // heads,
    }


def linear(module: str, outputs: int, inputs: int, has_bias: bool = False) -> Iterator[Tensor]:
    yield Tensor(f"{module}.weight", (outputs, inputs), inputs**-0.5)
    if has_bias:
        yield Tensor(f"{module}.bias", (outputs,), inputs**-0.5)


def norm(settings: Settings, module: str, width: int) -> Tensor:
    adds_one = settings["model_type"].startswith("gemma")
    return Tensor(f"{module}.weight", (width,), 0.1, mean=0 if adds_one else 1)


def attention(settings: Settings, module: str) -> Iterator[Tensor]:
    family, hidden, head = settings["model_type"], settings["hidden_size"], settings["head_dim"]
    query, kv = settings["num_attention_heads"] * head, settings["num_key_value_heads"] * head
    has_bias = settings["attention_bias"] and family not in ("mistral", "qwen2")
    for name, outputs in (("q_proj", query), ("k_proj", kv), ("v_proj", kv)):
        yield from linear(f"{module}.{name}", outputs, hidden, has_bias or family == "qwen2")
    yield from linear(f"{module}.o_proj", hidden, query, has_bias)
    if family.startswith(("qwen3", "gemma3")):
        yield from (norm(settings, f"{module}.{name}", head) for name in ("q_norm", "k_norm"))
    if family == "gpt_oss":
        yield Tensor(f"{module}.sinks", (settings["num_attention_heads"],), 1)


def dense_mlp(module: str, hidden: int, inner: int, has_bias: bool = False) -> Iterator[Tensor]:
    yield from linear(f"{module}.gate_proj", inner, hidden, has_bias)
    yield from linear(f"{module}.up_proj", inner, hidden, has_bias)
    yield from linear(f"{module}.down_proj", hidden, inner, has_bias)


def gpt_oss_experts(settings: Settings, module: str) -> Iterator[Tensor]:
    count = settings.get("num_local_experts", DEFAULT_EXPERTS)
    hidden, inner = settings["hidden_size"], settings["intermediate_size"]
    yield from linear(f"{module}.router", count, hidden, has_bias=True)
    for part, outputs, inputs in (("gate_up", 2 * inner, hidden), ("down", hidden, inner)):
        name, deviation = f"{module}.experts.{part}_proj", inputs**-0.5
        yield Tensor(f"{name}_bias", (count, outputs), deviation)
        if not settings["mxfp4"]:
            yield Tensor(name, (count, inputs, outputs), deviation)
            continue
        groups = (count, outputs, inputs // MXFP4_GROUP)
        yield Tensor(f"{name}_blocks", (*groups, MXFP4_GROUP // 2), 0, 0, Content.MXFP4_BLOCKS)
        yield Tensor(f"{name}_scales", groups, deviation, 0, Content.MXFP4_SCALES)


def qwen_expert_count(settings: Settings, layer: int) -> int:
    is_dense = (
        settings["model_type"] != "qwen3_moe"
        or layer in (settings.get("mlp_only_layers") or [])
        or (layer + 1) % settings.get("decoder_sparse_step", 1) != 0
    )
    count = settings.get("num_local_experts") or settings.get("num_experts", DEFAULT_EXPERTS)
    return 0 if is_dense else int(count)


def mlp(settings: Settings, module: str, layer: int) -> Iterator[Tensor]:
    family, hidden = settings["model_type"], settings["hidden_size"]
    if family == "gpt_oss":
        yield from gpt_oss_experts(settings, module)
    elif count := qwen_expert_count(settings, layer):
        inner = settings.get("moe_intermediate_size", DEFAULT_MOE_INTERMEDIATE_SIZE)
        yield from linear(f"{module}.gate", count, hidden)
        for expert in range(count):
            yield from dense_mlp(f"{module}.experts.{expert}", hidden, inner)
    else:
        has_bias = family == "llama" and settings.get("mlp_bias", False)
        yield from dense_mlp(module, hidden, settings["intermediate_size"], has_bias)


def tensors(settings: Settings) -> Iterator[Tensor]:
    """Of a multimodal model, only those of the text."""
    family, vocab, hidden = settings["model_type"], settings["vocab_size"], settings["hidden_size"]
    root = "language_model." if family == "gemma3" else ""
    norms = ["input", "post_attention"]
    if family.startswith("gemma"):
        norms += ["pre_feedforward", "post_feedforward"]
    # Where it is not the head too, the embedding outweighs what the layers add. That keeps tokens
    # apart, so that they spread over the experts.
    is_tied = settings["tie_word_embeddings"]
    deviation = hidden**-0.5 if is_tied else settings["num_hidden_layers"] ** 0.5
    yield Tensor(f"{root}model.embed_tokens.weight", (vocab, hidden), deviation)
    for layer in range(settings["num_hidden_layers"]):
        prefix = f"{root}model.layers.{layer}"
        yield from (norm(settings, f"{prefix}.{name}_layernorm", hidden) for name in norms)
        yield from attention(settings, f"{prefix}.self_attn")
        yield from mlp(settings, f"{prefix}.mlp", layer)
    yield norm(settings, f"{root}model.norm", hidden)
    if not is_tied:
        yield from linear(f"{root}lm_head", vocab, hidden)
