"""Writes the tiny seeded checkpoints in tests/fixtures, each with transformers' logprobs.

Usage: python tools/make_fixtures.py [NAME...]   (needs torch and transformers)
"""

import copy
import json
import shutil
import sys
from pathlib import Path

import torch
from checkpoint_layout import MXFP4_GROUP
from fixture_models import ALL, FIRST_SPECIAL_ID, Fixture, SpecialTokens
from make_checkpoint import write_json
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers_oracle import score

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
SCORED_TOKENS = 1024
MXFP4_SCALES = range(120, 124)  # weights of about 0.1

TOKENIZER_TEXT = (
    "The water runs through the gate and into the lower field. When the river is high, the keeper "
    "opens the gate a little, and when it is low he closes it again. Hello, world! There is "
    "nothing in the other channel: one, two, three, red, green, blue. "
)


def seeded_weight(model_type: str, name: str, shape: torch.Size) -> torch.Tensor:
    """Larger than a usual initialisation, so that attention is sharp and decides the output."""
    noise = torch.randn(shape)
    if "norm" in name:
        return 0.2 * noise + (0 if model_type.startswith("gemma") else 1)
    if "sinks" in name:
        return 6 + noise  # near the highest scores
    if "bias" in name or "embed_tokens" in name:
        return 0.25 * noise
    gain = 1.0 if "mlp" in name or "v_proj" in name else 1.5
    inputs = shape[1] if model_type == "gpt_oss" else shape[-1]
    return noise * gain / float(inputs**0.5)


def write_weights(fixture: Fixture, folder: Path) -> None:
    config = AutoConfig.for_model(fixture.model_type, **copy.deepcopy(fixture.config))
    model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data = seeded_weight(fixture.model_type, name, parameter.shape)
    model.to(getattr(torch, fixture.dtype)).save_pretrained(folder, **fixture.save_options)
    (folder / "generation_config.json").unlink()
    if fixture.keeps_spelling:
        header = {"architectures": [type(model).__name__], "model_type": fixture.model_type}
        write_json(folder / "config.json", header | fixture.config)


def replace_experts_by_mxfp4(folder: Path) -> None:
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = tensors.pop(name).shape
        groups = (experts, outputs, inputs // MXFP4_GROUP)
        blocks = torch.randint(256, (*groups, MXFP4_GROUP // 2))
        scales = torch.randint(MXFP4_SCALES.start, MXFP4_SCALES.stop, groups)
        tensors |= {f"{name}_blocks": blocks.byte(), f"{name}_scales": scales.byte()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", config | {"quantization_config": {"quant_method": "mxfp4"}})


def write_tokenizer(special: SpecialTokens, folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=FIRST_SPECIAL_ID,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TOKENIZER_TEXT], trainer)
    tokenizer.add_special_tokens(special.names)
    assert tokenizer.token_to_id(special.names[0]) == FIRST_SPECIAL_ID
    names = {"tokenizer_class": "PreTrainedTokenizerFast"}
    ids: dict[str, object] = {}
    if special.begin:
        begin_id = special.id_of(special.begin)
        names["bos_token"], ids["bos_token_id"] = special.begin, begin_id
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{special.begin} $A", special_tokens=[(special.begin, begin_id)]
        )
    names["eos_token"], ids["eos_token_id"] = special.ends[0], [*map(special.id_of, special.ends)]
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", names)
    write_json(folder / "generation_config.json", ids)


def write_logprobs(fixture: Fixture, folder: Path) -> None:
    """Entry i of "fp32" and "bf16" is the logprob of token i + 1."""
    torch.manual_seed(1)
    vocab_size = fixture.config.get("text_config", fixture.config)["vocab_size"]
    tokens = torch.randint(vocab_size, (SCORED_TOKENS + 1,)).tolist()
    stored = {"tokens": tokens}
    for key, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        stored[key] = [round(logprob, 5) for logprob in score(str(folder), dtype, [tokens])[0]]
    write_json(folder / "logprobs.json", stored, indent=None)


def main() -> None:
    by_name = {fixture.name: fixture for fixture in ALL}
    for fixture in [by_name[name] for name in sys.argv[1:]] or ALL:
        folder = FIXTURES / fixture.name
        shutil.rmtree(folder, ignore_errors=True)
        write_weights(fixture, folder)
        if fixture.mxfp4:
            replace_experts_by_mxfp4(folder)
        if fixture.tokenizer:
            write_tokenizer(fixture.tokenizer, folder)
        write_logprobs(fixture, folder)


if __name__ == "__main__":
    main()
