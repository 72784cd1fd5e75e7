"""Checks sluice's logprobs on any checkpoint against transformers (needs torch and transformers).

sluice scores three prompts and samples a reply to each. transformers then scores the same tokens
in fp32 and in bf16. Against fp32, sluice's absolute error may be at most 1.5 times that of the
bf16 run at the median and 2 times at the 99th percentile, for prompts and for replies.

MXFP4 is dequantised for transformers, which needs four bytes a parameter. It starts after sluice
has stopped, so the two never compete for memory.
"""

import argparse
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import torch
from sluice_server import Server, serve
from transformers_oracle import score

# Prose that comes with Python, and how many of its tokens each prompt takes.
PROMPT_TOKENS = {"objects": 100, "execmodel": 300, "specialnames": 650}
REPLY_TOKENS = 350
CONTEXT_TOKENS = max(PROMPT_TOKENS.values()) + REPLY_TOKENS
CHARACTERS_PER_TOKEN_AT_MOST = 10
FACTOR_BY_PERCENTILE = {50: 1.5, 99: 2.0}


@dataclass(frozen=True)
class Text:
    prompt_length: int
    tokens: list[int]  # the prompt and the reply
    logprobs: list[float]  # of every token but the first


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder or a Hugging Face name")
    parser.add_argument("--device", default="auto", help="sluice's")
    parser.add_argument(
        "--reference-device",
        default="auto" if torch.cuda.is_available() else "cpu",
        help="transformers' device_map; auto fills the GPUs and keeps the rest in host memory",
    )
    parser.add_argument("--binary", type=Path, default=Path("build/release/bin/sluice"))
    return parser.parse_args()


def make_prompt(server: Server, topic: str, length: int) -> list[int]:
    prose = " ".join(topics[topic].split())[: length * CHARACTERS_PER_TOKEN_AT_MOST]
    tokens: list[int] = server.post("/tokenize", {"prompt": prose})["tokens"]
    if len(tokens) < length:
        sys.exit(f"the text of {topic!r} has only {len(tokens)} tokens, not {length}")
    return tokens[:length]


def generate(server: Server) -> list[Text]:
    prompts = [make_prompt(server, topic, length) for topic, length in PROMPT_TOKENS.items()]
    request = {
        "prompt": prompts,
        "max_tokens": REPLY_TOKENS,
        "temperature": 1,
        "seed": 0,
        "ignore_eos": True,
        "echo": True,
        "logprobs": 0,
        "return_token_ids": True,
    }
    choices = sorted(server.post("/v1/completions", request)["choices"], key=lambda c: c["index"])
    return [
        Text(len(prompt), prompt + choice["token_ids"], choice["logprobs"]["token_logprobs"][1:])
        for prompt, choice in zip(prompts, choices, strict=True)
    ]


def errors_by_part(
    texts: list[Text], got: list[list[float]], want: list[list[float]]
) -> dict[str, list[float]]:
    parts: dict[str, list[float]] = {"prompt": [], "generated": []}
    for text, ours, theirs in zip(texts, got, want, strict=True):
        errors = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
        if not all(map(math.isfinite, errors)):
            sys.exit("FAILED: a logprob is not finite")
        parts["prompt"] += errors[: text.prompt_length - 1]
        parts["generated"] += errors[text.prompt_length - 1 :]
    return parts


def percentile(values: list[float], rank: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def report(ours: dict[str, list[float]], theirs: dict[str, list[float]]) -> bool:
    print("part       tokens  percentile   sluice     bf16  ratio  limit")
    passed = True
    for part, errors in ours.items():
        for rank, factor in FACTOR_BY_PERCENTILE.items():
            error, baseline = percentile(errors, rank), percentile(theirs[part], rank)
            within = error <= factor * baseline
            ratio = error / baseline if baseline else math.inf
            print(
                f"{part:<9}  {len(errors):>6}  {rank:>10}  {error:7.5f}  {baseline:7.5f}  "
                f"{ratio:5.2f}  {factor:5.1f}  {'ok' if within else 'FAILED'}"
            )
            passed &= within
    return passed


def compare(binary: Path, checkpoint: str, device: str, reference_device: str) -> bool:
    options = ["--device", device, "--max-model-len", str(CONTEXT_TOKENS)]
    with serve(binary, checkpoint, *options) as server:
        texts = generate(server)
    tokens = [text.tokens for text in texts]
    fp32 = score(checkpoint, torch.float32, tokens, reference_device)
    bf16 = score(checkpoint, torch.bfloat16, tokens, reference_device)
    ours = errors_by_part(texts, [text.logprobs for text in texts], fp32)
    return report(ours, errors_by_part(texts, bf16, fp32))


if __name__ == "__main__":
    sys.exit(0 if compare(**vars(parse_arguments())) else 1)
