"""Writes a checkpoint of seeded random weights at a config's full size (needs only numpy).

It is sharded, with an index, and both sluice and transformers load it. Memory stays small: each
tensor is a walk round a ring of random values.
"""

import argparse
import itertools
import json
import math
import string
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from checkpoint_layout import Content, Settings, Tensor, tensors, text_settings

RING_ELEMENTS = 1048573  # a prime above any real row count, so that no two rows are alike
HEADER_ALIGNMENT = 8
MXFP4_CODE_DEVIATION = 2.926  # of the sixteen values
MXFP4_SCALE_OF_ONE = 127
END_TOKEN = "<|endoftext|>"
SPACE, TAB, NEWLINE = "Ġ", "ĉ", "Ċ"  # as byte-level BPE spells them


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="a config.json, or a folder that holds one")
    parser.add_argument("folder", type=Path, help="where to write; it must be new or empty")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shard-bytes", type=float, default=5e9)
    parser.add_argument(
        "--tokenizer", action="store_true", help="add one whose every token is ASCII text"
    )
    return parser.parse_args()


def write_json(path: Path, value: object, indent: int | None = 2) -> None:
    path.write_text(json.dumps(value, indent=indent) + "\n")


def element_bytes(tensor: Tensor) -> int:
    return 2 if tensor.content is Content.BF16 else 1


def tensor_bytes(tensor: Tensor) -> int:
    return math.prod(tensor.shape) * element_bytes(tensor)


@cache
def ring(seed: int, content: Content, mean: float, deviation: float) -> bytes:
    random = np.random.default_rng([seed, content.value])
    if content is Content.MXFP4_BLOCKS:
        return random.bytes(RING_ELEMENTS)
    if content is Content.MXFP4_SCALES:
        least = int(MXFP4_SCALE_OF_ONE + math.log2(deviation / MXFP4_CODE_DEVIATION))
        return random.integers(least, least + 2, RING_ELEMENTS, dtype=np.uint8).tobytes()
    values = random.normal(mean, deviation, RING_ELEMENTS).astype(np.float32)
    return (values.view(np.uint32) >> 16).astype("<u2").tobytes()


def write_values(file: BinaryIO, tensor: Tensor, seed: int) -> None:
    values = memoryview(ring(seed, tensor.content, tensor.mean, tensor.deviation))
    first = np.random.default_rng([seed, *tensor.name.encode()]).integers(RING_ELEMENTS)
    start, left = int(first) * element_bytes(tensor), tensor_bytes(tensor)
    while left:
        left -= file.write(values[start : start + left])
        start = 0


def write_shard(path: Path, shard: list[Tensor], seed: int) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    offsets = itertools.pairwise(itertools.accumulate(map(tensor_bytes, shard), initial=0))
    for tensor, span in zip(shard, offsets, strict=True):
        dtype = "BF16" if tensor.content is Content.BF16 else "U8"
        header[tensor.name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % HEADER_ALIGNMENT)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in shard:
            write_values(file, tensor, seed)


def split_into_shards(everything: Iterable[Tensor], most_bytes: float) -> list[list[Tensor]]:
    shards: list[list[Tensor]] = []
    room = 0.0
    for tensor in everything:
        if tensor_bytes(tensor) > room:
            shards.append([])
            room = most_bytes
        shards[-1].append(tensor)
        room -= tensor_bytes(tensor)
    return shards


def write_weights(folder: Path, shards: list[list[Tensor]], seed: int) -> None:
    weight_map: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_shard(folder / name, shard, seed)
        weight_map |= {tensor.name: name for tensor in shard}
    total = sum(tensor_bytes(tensor) for shard in shards for tensor in shard)
    index = {"metadata": {"total_size": total}, "weight_map": weight_map}
    write_json(folder / "model.safetensors.index.json", index)


def ascii_tokens() -> Iterator[str]:
    """Single characters, then ever longer words after a space: each an earlier one and a letter."""
    yield from SPACE + string.ascii_letters + string.digits + string.punctuation + TAB + NEWLINE
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            yield SPACE + "".join(letters)


def write_tokenizer(folder: Path, settings: Settings) -> None:
    size = settings["vocab_size"]
    tokens = list(itertools.islice(ascii_tokens(), size - 1))
    merges = [[token[:-1], token[-1]] for token in tokens if len(token) > 1]
    end_id = settings["eos_token_id"] if isinstance(settings.get("eos_token_id"), int) else size
    tokens.insert(end_id, END_TOKEN)
    vocab = {token: index for index, token in enumerate(tokens)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": vocab[END_TOKEN], "content": END_TOKEN, "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    write_json(folder / "tokenizer.json", tokenizer, indent=None)
    names = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END_TOKEN}
    write_json(folder / "tokenizer_config.json", names)


def make_checkpoint(arguments: argparse.Namespace) -> None:
    path = arguments.config / "config.json" if arguments.config.is_dir() else arguments.config
    config = json.loads(path.read_text())
    settings = text_settings(config)
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty")
    config.pop("torch_dtype", None)
    write_json(folder / "config.json", config | {"dtype": "bfloat16"})
    if arguments.tokenizer:
        write_tokenizer(folder, settings)
    shards = split_into_shards(tensors(settings), arguments.shard_bytes)
    write_weights(folder, shards, arguments.seed)


if __name__ == "__main__":
    try:
        make_checkpoint(parse_arguments())
    except (OSError, ValueError) as error:
        sys.exit(f"make_checkpoint: {error}")
