"""Times sluice's tokenizer against the `tokenizers` package on one thread, and checks their ids.

python tools/bench_tokenizer.py FOLDER...
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

ROUNDS = 5  # as in tokenizer_bench.c
MEGABYTE = 1_000_000


def repeat(text: str, length: int) -> str:
    return (text * (length // len(text) + 1))[:length]


def workloads() -> dict[str, str]:
    """The prose is the part of Python's language reference that comes with Python."""
    prose = "\n".join(topics.values())
    return {
        "4 kB of prose": repeat(prose, 4000),
        "1 MB of prose": repeat(prose, MEGABYTE),
        "0.1 MB of a": repeat("a", MEGABYTE // 10),
        "1 MB of a": repeat("a", MEGABYTE),
    }


def time_package(tokenizer: Tokenizer, text: str) -> tuple[float, list[int]]:
    """Uses the package's fastest call, which finds no offsets."""
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        encodings = tokenizer.encode_batch_fast([text])
        times.append(time.process_time() - start)
        ids = encodings.pop().ids
    return min(times), ids


def run_bench(binary: Path, folder: Path, texts: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, str(index)) for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return subprocess.check_output([binary, folder, *paths], text=True).splitlines()


def table_row(binary: Path, folder: Path, texts: list[str]) -> list[str]:
    load_seconds, *lines = run_bench(binary, folder, texts)
    start = time.process_time()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    cells = [folder.name, f"{float(load_seconds):.2f} s ({time.process_time() - start:.2f} s)"]
    tokenizer.no_truncation()
    tokenizer.no_padding()
    for text, line in zip(texts, lines, strict=True):
        seconds, *ids = line.split()
        their_seconds, their_ids = time_package(tokenizer, text)
        if list(map(int, ids)) != their_ids:
            sys.exit(f"{folder}: the ids differ for the text that starts {text[:20]!r}")
        speed = len(text.encode()) / MEGABYTE / float(seconds)
        cells.append(f"{speed:.1f} MB/s ({their_seconds / float(seconds):.1f}x)")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each holds a tokenizer.json")
    parser.add_argument("--binary", type=Path, default=Path("build/test/bin/tokenizer_bench"))
    arguments = parser.parse_args()

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = workloads()
    print("| Tokenizer | Load |", " | ".join(texts), "|")
    print("|---" * (2 + len(texts)) + "|")
    for folder in arguments.folders:
        cells = table_row(arguments.binary, folder, list(texts.values()))
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
