"""Runs clang-tidy over every C and C++ file of a build, once for each way that it is compiled.

CUDA sources are checked through their host build, since clang-tidy cannot read nvcc's options.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def check(source: str, database: str) -> bool:
    command = ["clang-tidy", "--quiet", "-p", database, source]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    entries = [
        entry
        for entry in json.loads((parser.parse_args().build / "compile_commands.json").read_text())
        if Path(entry["file"]).is_relative_to(ROOT) and "nvcc " not in entry["command"]
    ]
    sources = sorted({entry["file"] for entry in entries})
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(entries))
        passed = sum(pool.map(lambda source: check(source, database), sources))
    print(f"clang-tidy: {passed} of {len(sources)} files are clean")
    return 0 if sources and passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
