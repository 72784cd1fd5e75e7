"""Compares, item by item, two runs of lm-eval that were made with --log_samples.

python tools/compare_lm_eval.py OUTPUT_PATH OTHER_OUTPUT_PATH
"""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any


def read_responses(folder: Path) -> dict[tuple[str, int, int], Any]:
    """By task, document and request: a text, or a log-likelihood and whether it is the greedy one.
    The latest run of a task counts."""
    responses = {}
    for path in sorted(folder.rglob("samples_*.jsonl")):
        task = path.stem.removeprefix("samples_").rpartition("_")[0]
        with path.open(encoding="utf-8") as lines:
            for sample in map(json.loads, lines):
                for index, [response] in enumerate(sample["resps"]):
                    responses[task, sample["doc_id"], index] = response
    return responses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs=2)
    parser.add_argument("--tolerance", type=float, default=0.25, help="of a log-likelihood")
    options = parser.parse_args()
    left, right = map(read_responses, options.folders)
    if not left or left.keys() != right.keys():
        sys.exit("the folders do not hold samples of the same items")

    gaps = []
    mismatch_count = 0
    for item, one in left.items():
        other = right[item]
        if isinstance(one, str):
            agrees = one == other
        else:
            gaps.append(abs(float(one[0]) - float(other[0])))
            agrees = gaps[-1] <= options.tolerance and one[1] == other[1]
        if not agrees:
            mismatch_count += 1
            print(f"{item}: {one!r} against {other!r}")
    if gaps:
        print(f"log-likelihoods differ by {statistics.mean(gaps):.2g}, at most {max(gaps):.2g}")
    print(f"{len(gaps)} log-likelihoods and {len(left) - len(gaps)} texts; {mismatch_count} differ")
    sys.exit(mismatch_count > 0)


if __name__ == "__main__":
    main()
