"""The names and shapes of the tensors that a config.json implies, as checkpoints are published."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

MXFP4_GROUP = 32
FAMILY_SOURCE = Path(__file__).resolve().parents[1] / "model/family.c"

Settings = dict[str, Any]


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


def family_defaults() -> dict[str, Settings]:
    """By model type, the keys that sluice reads and their defaults, from the JSON in its table."""
    source = FAMILY_SOURCE.read_text()
    literal = r"STRINGIZE\((\{.*?\})\)"
    named = dict(re.findall(rf"(\w+)\[\] = {literal}", source, re.DOTALL))
    entry = rf'\.model_type = "(\w+)".*?\.defaults = (?:{literal}|(\w+))'
    return {
        family: json.loads(named["COMMON_DEFAULTS"]) | json.loads(own or named[name])
        for family, own, name in re.findall(entry, source, re.DOTALL)
    }


def text_settings(config: Settings) -> Settings:
    """The text model's settings with their defaults. Raises ValueError if it is not supported."""
    family = config.get("model_type", "")
    defaults = family_defaults().get(family)
    if defaults is None:
        raise ValueError(f"model_type {family!r} is not supported")
    method = (config.get("quantization_config") or {}).get("quant_method")
    if method and (family, method) != ("gpt_oss", "mxfp4"):
        raise ValueError(f"quantization_config ({method}) is not supported")
    given = config.get("text_config", {}) if family == "gemma3" else config
    settings: Settings = {key: given.get(key, default) for key, default in defaults.items()}
    heads = settings["num_attention_heads"]
    return settings | {
        "model_type": family,
        "mxfp4": method is not None,
        "tie_word_embeddings": config.get("tie_word_embeddings", settings["tie_word_embeddings"]),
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
    has_bias = settings.get("attention_bias", False)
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
    count = settings["num_local_experts"]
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
        or layer in (settings["mlp_only_layers"] or [])
        or (layer + 1) % settings["decoder_sparse_step"] != 0
    )
    return 0 if is_dense else int(settings["num_local_experts"] or settings["num_experts"])


def mlp(settings: Settings, module: str, layer: int) -> Iterator[Tensor]:
    family, hidden = settings["model_type"], settings["hidden_size"]
    if family == "gpt_oss":
        yield from gpt_oss_experts(settings, module)
    elif count := qwen_expert_count(settings, layer):
        inner = settings["moe_intermediate_size"]
        yield from linear(f"{module}.gate", count, hidden)
        for expert in range(count):
            yield from dense_mlp(f"{module}.experts.{expert}", hidden, inner)
    else:
        has_bias = settings.get("mlp_bias", False)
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
