"""Measures a model's perplexity on a text in bf16 and with --quantization int8, on the CPU.

It fails if the two differ by more than 1%. The text is scored in separate windows of tokens,
through the logprobs that the server echoes.
"""

import argparse
import math
import statistics
import sys
from pathlib import Path

from sluice_server import serve

WINDOW_TOKENS = 512
MOST_CHANGE = 0.01


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder or a Hugging Face name")
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--tokens", type=int, default=2048, help="the most to take from the text")
    parser.add_argument("--binary", type=Path, default=Path("build/release/bin/sluice"))
    return parser.parse_args()


def score(arguments: argparse.Namespace, text: str, quantization: str) -> list[float]:
    """The logprob of each token but the first of a window."""
    options = ("--device=cpu", f"--quantization={quantization}")
    logprobs: list[float] = []
    with serve(arguments.binary, arguments.checkpoint, *options) as server:
        tokens = server.post("/tokenize", {"prompt": text})["tokens"][: arguments.tokens]
        for first in range(0, len(tokens), WINDOW_TOKENS):
            window = tokens[first : first + WINDOW_TOKENS]
            request = {"prompt": window, "max_tokens": 0, "echo": True, "logprobs": 0}
            [choice] = server.post("/v1/completions", request)["choices"]
            logprobs += choice["logprobs"]["token_logprobs"][1:]
    if not logprobs:
        sys.exit(f"{arguments.text} gives fewer than two tokens")
    return logprobs


def main() -> None:
    arguments = parse_arguments()
    try:
        text = arguments.text.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        sys.exit(f"cannot read {arguments.text}: {error}")
    bf16, int8 = score(arguments, text, "none"), score(arguments, text, "int8")
    before, after = math.exp(-statistics.fmean(bf16)), math.exp(-statistics.fmean(int8))
    change = after / before - 1
    moved = statistics.fmean(abs(a - b) for a, b in zip(bf16, int8, strict=True))
    passed = abs(change) <= MOST_CHANGE
    print(f"perplexity over {len(bf16)} tokens: bf16 {before:.3f}, int8 {after:.3f}, {change:+.2%}")
    print(f"a logprob moves by {moved:.4f} on average: {'ok' if passed else 'FAILED'}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
