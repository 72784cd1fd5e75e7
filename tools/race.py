"""Races sluice against other servers on the CPU: the same weights, cores, client and prompts.

    python3 tools/race.py MODELS --llama PATH/llama-server --ik PATH/llama-server

Each server is started alone for each row, and measured with `sluice bench`. docs/bench.md says what
the folder MODELS holds. It needs only Python.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from race_rows import ROWS, Row
from race_servers import SERVED_NAME, Entrant, RaceError, Setup, entrants_from
from sluice_server import environment


@dataclass
class Outcome:
    """One server on one row: a rate, or a bound on it if it ran out of time, or an error."""

    command: str = ""
    tokens_per_s: float | None = None
    is_upper_bound: bool = False
    longest_pause_ms: float | None = None
    cached_percent: float | None = None
    error: str = ""
    seed: int | None = None  # of the race, as --seed takes it
    threads: int | None = None


Results = dict[str, dict[str, Outcome]]  # by the row's title and the server's name


def parse_arguments() -> argparse.Namespace:
    rows = "\n".join(f"  {number}  {row.title}" for number, row in enumerate(ROWS, 1))
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"rows:\n{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", type=Path, help="the folder of checkpoints and GGUF files")
    add("--binary", type=Path, default=Path("build/release/bin/sluice"))
    add_peer = partial(add, action="append", default=[])
    add_peer("--llama", metavar="'BINARY [FLAG...]'", help="llama.cpp's server; may be repeated")
    add_peer("--ik", metavar="'BINARY [FLAG...]'", help="ik_llama.cpp's server; likewise")
    add_peer("--peer", metavar="NAME=COMMAND|URL", help="any other server")
    add("--rows", type=int, nargs="+", choices=range(1, len(ROWS) + 1), metavar="N")
    add("--only", nargs="*", metavar="NAME", help="run these servers, and keep the others' results")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--time-limit", type=float, default=300, metavar="SECONDS", help="for one run of a peer")
    add("--results", type=Path, help="updated after each run")
    add("--seed", type=int, default=int.from_bytes(os.urandom(3), "little"))
    add("--smoke", action="store_true", help="tiny loads, to see that everything starts")
    arguments = parser.parse_args()
    arguments.results = arguments.results or Path(
        "build/race-smoke.json" if arguments.smoke else "build/race.json"
    )
    return arguments


def bench(binary: Path, url: str, setup: Setup, seed: int, limit_s: float | None) -> dict[str, Any]:
    row = setup.row
    config = json.loads((setup.checkpoint / "config.json").read_text())
    options = {
        "base-url": url,
        "model": SERVED_NAME,
        "num-prompts": row.requests,
        "max-concurrency": row.clients,
        "random-prefix-len": row.shared,
        "random-input-len": row.prompt,
        "random-output-len": row.output,
        "random-vocab-size": config["vocab_size"],  # as tokens choose the experts
        "temperature": 0,
        "seed": seed,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        command = [str(binary), "bench", "--disable-tqdm", "--save-detailed"]
        command += [f"--result-filename={path}", *(f"--{k}={v}" for k, v in options.items())]
        variables = environment({"OPENAI_API_KEY": ""})  # a user's own key is not for the peers
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=variables
        ) as client:
            try:
                complaint = client.communicate(timeout=limit_s)[1]
            except subprocess.TimeoutExpired:
                client.send_signal(signal.SIGINT)
                complaint = client.communicate()[1]
        if not path.exists():
            raise RaceError(complaint.strip())
        result: dict[str, Any] = json.loads(path.read_text())
    for cause, failure in result["failures"].items():
        raise RaceError(f"{failure['count']} requests failed: {cause} {failure['example']}")
    return result


def judge(row: Row, result: dict[str, Any]) -> Outcome:
    wanted = (row.shared + row.prompt, row.output)
    replies = zip(result["input_lens"], result["output_lens"], result["errors"], strict=True)
    for prompt, output, error in replies:
        if not error and (prompt, output) != wanted:
            raise RaceError(f"a request had {prompt} + {output} tokens, and not {wanted}")
    pauses_s = [gap for gaps in result["itls"] for gap in gaps]  # also of unfinished streams
    return Outcome(
        tokens_per_s=row.requests * row.output / result["duration"],
        is_upper_bound=result["interrupted"],
        longest_pause_ms=1000 * max(pauses_s) if pauses_s else None,
        cached_percent=result["cached_input_percent"],
    )


def race(entrant: Entrant, row: Row, seed: int, arguments: argparse.Namespace) -> Outcome:
    limit_s = None if entrant.name == "sluice" else arguments.time_limit
    setup = Setup(row, arguments.models, arguments.threads)
    try:
        with entrant.running(setup) as (url, command):
            bench(arguments.binary, url, replace(setup, row=row.shrunk()), seed + 1, limit_s)
            result = bench(arguments.binary, url, setup, seed, limit_s)
        return replace(judge(row, result), command=command)
    except (RaceError, OSError) as error:
        return Outcome(error=str(error))


def spell_rate(outcome: Outcome | None) -> str:
    if outcome is None or outcome.tokens_per_s is None:
        return "failed" if outcome else ""
    return f"{'under ' * outcome.is_upper_bound}{outcome.tokens_per_s:.1f}"


def spell_pause(outcome: Outcome) -> str:
    return "-" if outcome.longest_pause_ms is None else f"{outcome.longest_pause_ms:,.0f}"


def list_doubts(ours: Outcome, peers: list[Outcome]) -> list[str]:
    """Why a ratio of these runs is no fair result."""
    doubts = {
        "a peer failed": any(peer.tokens_per_s is None for peer in peers),
        "seeds differ": any(peer.seed != ours.seed for peer in peers),
        "threads differ": any(peer.threads != ours.threads for peer in peers),
    }
    return [doubt for doubt, applies in doubts.items() if applies]


def compare(outcomes: dict[str, Outcome]) -> list[str]:
    """The ratio to the best peer, and the longest pause of both. A peer that ran out of time
    counts at its bound, so the ratio is never too high."""
    ours = outcomes.get("sluice", Outcome())
    peers = [outcome for name, outcome in outcomes.items() if name != "sluice"]
    best = max(peers, key=lambda peer: peer.tokens_per_s or 0, default=Outcome())
    if not ours.tokens_per_s or not best.tokens_per_s:
        return ["", ""]
    ratio = f"{'over ' * best.is_upper_bound}{ours.tokens_per_s / best.tokens_per_s:.2f}x"
    if doubts := list_doubts(ours, peers):
        ratio += f" ({', '.join(doubts)})"
    return [ratio, f"{spell_pause(ours)} against {spell_pause(best)}"]


def print_table(results: Results) -> None:
    names = list(dict.fromkeys(name for outcomes in results.values() for name in outcomes))
    headings = ["Model and load", *names, "Ratio to the best peer", "Longest pause (ms)"]
    lines = [headings, ["---"] * len(headings)]
    for title, outcomes in results.items():
        lines.append([title, *(spell_rate(outcomes.get(n)) for n in names), *compare(outcomes)])
    print("Output tokens a second:\n")
    for cells in lines:
        print(f"| {' | '.join(cells)} |")


def load_results(path: Path) -> Results:
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {title: {n: Outcome(**o) for n, o in row.items()} for title, row in saved.items()}


def main() -> None:
    arguments = parse_arguments()
    entrants = entrants_from(arguments)
    results = load_results(arguments.results)
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    has_failures = False
    for number in arguments.rows or range(1, len(ROWS) + 1):
        row = ROWS[number - 1].shrunk() if arguments.smoke else ROWS[number - 1]
        for entrant in entrants:
            outcome = race(entrant, row, arguments.seed + 2 * number, arguments)
            outcome = replace(outcome, seed=arguments.seed, threads=arguments.threads)
            results.setdefault(row.title, {})[entrant.name] = outcome
            arguments.results.write_text(json.dumps(results, default=asdict, indent=2) + "\n")
            print(
                f"{row.title}: {entrant.name}", spell_rate(outcome), outcome.error, file=sys.stderr
            )
            has_failures |= bool(outcome.error)
    print_table(results)
    sys.exit(has_failures)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    try:
        main()
    except (RaceError, KeyboardInterrupt) as error:
        sys.exit(f"race: {str(error) or 'interrupted'}")
