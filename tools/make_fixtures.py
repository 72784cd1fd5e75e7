"""Writes the tiny seeded checkpoints in tests/fixtures, each with transformers' logprobs.

Usage: python tools/make_fixtures.py   (needs torch and transformers)
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers_oracle import score

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
SCORED_TOKENS = 1024

BOS, EOS, END_OF_TURN = "<|begin|>", "<|end|>", "<|end_of_turn|>"
BOS_ID, EOS_ID, END_OF_TURN_ID = 304, 305, 306  # after 256 bytes and 48 merges
TOKENIZER_TEXT = (
    "The water runs through the gate and into the lower field. When the river is high, the keeper "
    "opens the gate a little, and when it is low he closes it again. Hello, world! There is "
    "nothing in the other channel: one, two, three, red, green, blue. "
)


@dataclass(frozen=True)
class Fixture:
    name: str
    dtype: torch.dtype
    config: dict[str, Any]
    shard_size: str = "1GB"
    version_4: bool = False
    has_tokenizer: bool = False


ALL = [
    Fixture(
        "tiny-llama",
        torch.bfloat16,
        {
            "vocab_size": 315,  # the last eight rows have no token
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 64,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": True,
            "bos_token_id": BOS_ID,
            "eos_token_id": EOS_ID,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 10000.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
        },
        has_tokenizer=True,
    ),
    Fixture(
        "sharded-fp16",
        torch.float16,
        {
            "vocab_size": 131,
            "hidden_size": 48,
            "intermediate_size": 72,
            "num_hidden_layers": 2,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "head_dim": 40,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 50000.0, "factor": 2.0},
        },
        shard_size="50KB",
        version_4=True,
    ),
    Fixture(
        "wide-head-fp32",
        torch.float32,
        {
            "vocab_size": 100,
            "hidden_size": 32,
            "intermediate_size": 40,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "head_dim": 128,
            "rms_norm_eps": 0.01,  # large enough to matter
        },
    ),
]


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    path.write_text(json.dumps(value, indent=indent) + "\n")


def seeded_weight(name: str, shape: torch.Size) -> torch.Tensor:
    """Larger than a usual initialisation, so that attention is sharp and decides the output."""
    noise = torch.randn(shape)
    if "norm" in name:
        return 1 + 0.2 * noise
    if "bias" in name or "embed_tokens" in name:
        return 0.25 * noise
    gain = 1.0 if "mlp" in name or "v_proj" in name else 1.5
    return noise * gain / float(shape[1] ** 0.5)


def write_weights(fixture: Fixture, folder: Path) -> None:
    config = LlamaConfig(max_position_embeddings=2048, **fixture.config)
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data = seeded_weight(name, parameter.shape)
    model.to(fixture.dtype).save_pretrained(folder, max_shard_size=fixture.shard_size)
    (folder / "generation_config.json").unlink()


def respell_as_version_4(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    config["rope_scaling"] = {"type": rope.pop("rope_type"), **rope}
    config["torch_dtype"] = config.pop("dtype")
    del config["transformers_version"]
    write_json(folder / "config.json", config)


def write_tokenizer(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=BOS_ID,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TOKENIZER_TEXT], trainer)
    tokenizer.add_special_tokens([BOS, EOS, END_OF_TURN])
    assert tokenizer.token_to_id(END_OF_TURN) == END_OF_TURN_ID
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{BOS} $A", special_tokens=[(BOS, BOS_ID)]
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(
        folder / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": BOS, "eos_token": EOS},
    )
    write_json(
        folder / "generation_config.json",
        {"bos_token_id": BOS_ID, "eos_token_id": [EOS_ID, END_OF_TURN_ID]},
    )


def write_logprobs(fixture: Fixture, folder: Path) -> None:
    """Entry i of "fp32" and "bf16" is the logprob of token i + 1."""
    torch.manual_seed(1)
    tokens = torch.randint(fixture.config["vocab_size"], (SCORED_TOKENS + 1,)).tolist()
    stored = {"tokens": tokens}
    for key, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        stored[key] = [round(logprob, 5) for logprob in score(str(folder), dtype, [tokens])[0]]
    write_json(folder / "logprobs.json", stored, indent=None)


def main() -> None:
    for fixture in ALL:
        folder = FIXTURES / fixture.name
        shutil.rmtree(folder, ignore_errors=True)
        write_weights(fixture, folder)
        if fixture.version_4:
            respell_as_version_4(folder)
        if fixture.has_tokenizer:
            write_tokenizer(folder)
        write_logprobs(fixture, folder)


if __name__ == "__main__":
    main()
