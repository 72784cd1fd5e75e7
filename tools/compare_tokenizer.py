"""Checks sluice's /tokenize and /detokenize against the `tokenizers` package, for any model.

python tools/compare_tokenizer.py HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from awkward_text import sample_texts
from huggingface_hub import hf_hub_download
from sluice_server import Server, serve
from tokenizers import Tokenizer

SHOWN_MAX = 10
KEPT_SHARE = 0.8


def load_reference(model: str) -> Tokenizer:
    folder = Path(model)
    path = (
        folder / "tokenizer.json" if folder.is_dir() else hf_hub_download(model, "tokenizer.json")
    )
    reference: Tokenizer = Tokenizer.from_file(str(path))
    reference.no_truncation()
    reference.no_padding()
    return reference


def mismatches(server: Server, reference: Tokenizer, text: str) -> Iterator[str]:
    """Also decodes the ids with some left out, which breaks characters."""
    for special in (False, True):
        want = reference.encode(text, add_special_tokens=special).ids
        got = server.post("/tokenize", {"prompt": text, "add_special_tokens": special})["tokens"]
        if got != want:
            yield f"{text!a} (add_special_tokens={special}) gave {got}, not {want}"
    dice = random.Random(text)
    for ids in (want, [token for token in want if dice.random() < KEPT_SHARE]):
        want_text = reference.decode(ids, skip_special_tokens=False)
        got_text = server.post("/detokenize", {"tokens": ids})["prompt"]
        if got_text != want_text:
            yield f"{ids} gave {got_text!a}, not {want_text!a}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a Hugging Face name")
    parser.add_argument("--binary", type=Path, default=Path("build/test/bin/sluice"))
    parser.add_argument("--count", type=int, default=2000, help="how many random texts")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    reference = load_reference(arguments.model)
    added = [token.content for _, token in sorted(reference.get_added_tokens_decoder().items())]
    texts = sample_texts(added, arguments.count, arguments.seed)
    with serve(arguments.binary, arguments.model) as server:
        found = [line for text in texts for line in mismatches(server, reference, text)]
    for line in found[:SHOWN_MAX]:
        print(line)
    print(f"{len(texts)} texts, {len(found)} mismatches")
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
