"""Checks and times sluice on a GPU, stage by stage. docs/gpu.md says what each stage does."""

import argparse
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import correctness
import speed
from stage import ROOT, Failure, Figure, Findings, Host, attempt

STAGES: dict[str, Callable[[Host], Findings]] = {
    "wrappers": correctness.wrappers,
    "attention": correctness.attention,
    "sublayers": correctness.sublayers,
    "sampling": correctness.sampling,
    "forward": correctness.forward,
    "serve": correctness.serving,
    "families": correctness.families,
    "memcheck": correctness.memcheck,
    "racecheck": correctness.racecheck,
    "card": speed.card,
    "mix": speed.mix,
    "steps": speed.steps,
    "loads": speed.loads,
    "fp8": speed.fp8,
    "start": speed.start,
}
GPU_ONLY = ("wrappers", "memcheck", "racecheck", "card", "mix", "fp8")
STAGE_LIMIT_S = 470
REASON_COLUMNS = 90


@dataclass
class Outcome:
    stage: str
    seconds: float = 0
    figures: list[Figure] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"all by default: {' '.join(STAGES)}")
    parser.add_argument("--json", type=Path, default=time.strftime("gpu-check-%Y%m%d-%H%M%S.json"))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, at tiny sizes")
    parser.add_argument("--programs", type=Path, default=ROOT / "bin", help="their folder")
    parser.add_argument("--limit", type=float, default=STAGE_LIMIT_S, help="seconds for a stage")
    arguments = parser.parse_args()
    known = [name for name in STAGES if not (arguments.rehearse and name in GPU_ONLY)]
    for name in arguments.stages:
        if name not in known:
            parser.error(f"no stage {name!r} here: choose from {' '.join(known)}")
    arguments.stages = arguments.stages or known
    return arguments


def send_findings(name: str, host: Host, pipe: Connection) -> None:
    os.setsid()
    for finding in attempt(name, STAGES[name], host):
        pipe.send(finding)
    pipe.send(None)


def receive_findings(name: str, pipe: Connection, limit_s: float) -> Findings:
    deadline = time.monotonic() + limit_s
    while pipe.poll(max(deadline - time.monotonic(), 0)):
        finding = pipe.recv()
        if finding is None:
            return
        yield finding
    yield Failure(name, f"stopped after {limit_s:g} s")


def run_stage(name: str, host: Host, limit_s: float) -> Outcome:
    """A stage is a process group, so that a crash, a hang and its GPU memory all end with it."""
    outcome, started = Outcome(name), time.monotonic()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=send_findings, args=(name, host, sender)
    )
    child.start()
    sender.close()
    try:
        for finding in attempt(name, receive_findings, name, receiver, limit_s):
            (outcome.figures if isinstance(finding, Figure) else outcome.failures).append(finding)
    finally:
        child.kill()
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()
    outcome.seconds = round(time.monotonic() - started, 1)
    return outcome


def print_table(outcomes: list[Outcome]) -> None:
    print()
    for outcome in outcomes:
        result = "FAILED" if outcome.failures else "passed"
        print(f"{outcome.stage:<10} {result} {outcome.seconds:4.0f} s")
        for failure in outcome.failures:
            print(f"  {failure.name}: {textwrap.shorten(failure.reason, REASON_COLUMNS)}")
        for figure in outcome.figures:
            if not figure.is_detail:
                row = f"  {figure.name:<56} {figure.value:9.2f} {figure.unit:<9}{figure.verdict()}"
                print(row.rstrip())


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcomes: list[Outcome] = []
    for name in arguments.stages:
        print(f"== {name}")
        with tempfile.TemporaryDirectory(prefix="sluice-check-") as scratch:
            host = Host(arguments.programs.resolve(), Path(scratch), arguments.rehearse)
            outcomes.append(run_stage(name, host, arguments.limit))
        saved = {"rehearsal": arguments.rehearse, "stages": [*map(asdict, outcomes)]}
        arguments.json.write_text(json.dumps(saved, indent=2) + "\n")
    print_table(outcomes)
    if arguments.rehearse:
        print("A rehearsal: these figures say nothing of a GPU.")
    print(f"Saved {arguments.json}")
    sys.exit(1 if any(outcome.failures for outcome in outcomes) else 0)


if __name__ == "__main__":
    main()
