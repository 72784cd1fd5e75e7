"""The script of the GPU bundle, rehearsed on the CPU, since a GPU is seldom at hand."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[1] / "gpu/run"


def rehearse(programs: Path, folder: Path, *arguments: str):
    saved = folder / "check.json"
    run = subprocess.run(
        [RUN, "--rehearse", "--programs", programs, "--json", saved, *arguments],
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    return run, {stage["stage"]: stage for stage in json.loads(saved.read_text())["stages"]}


def write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_each_target_gets_a_figure(binary, tmp_path):
    run, stages = rehearse(binary.parent, tmp_path, "serve", "steps", "loads", "start")
    assert run.returncode == 0, run.stdout + run.stderr
    figures = [figure for stage in stages.values() for figure in stage["figures"]]
    targets = [figure["at_least"] or figure["at_most"] for figure in figures]
    assert [*filter(None, targets)] == [500, 12000, 1100, 469, 165, 5]
    for figure in figures:
        assert figure["is_detail"] or figure["name"] in run.stdout.partition("passed")[2]


def test_a_failure_stops_neither_its_stage_nor_the_next(tmp_path):
    write_program(tmp_path / "forward_test", "exit 3")
    write_program(tmp_path / "sampling_test", "exit 0")
    run, stages = rehearse(tmp_path, tmp_path, "forward", "sampling")
    assert run.returncode == 1
    failed = [failure["name"] for failure in stages["forward"]["failures"]]
    assert failed == ["forward_test", "self_check_test"]
    assert stages["sampling"]["failures"] == []


@pytest.mark.parametrize(
    ("script", "limit_s", "reason"),
    [("sleep 600", 0.5, "stopped after 0.5 s"), ("kill -KILL $PPID; sleep 600", 600, "EOFError")],
)
def test_a_stage_that_hangs_or_dies_fails_and_leaves_nothing(tmp_path, script, limit_s, reason):
    """Output is read to its end, which a surviving `sleep` would put off."""
    write_program(tmp_path / "sampling_test", script)
    run, stages = rehearse(tmp_path, tmp_path, f"--limit={limit_s}", "sampling")
    assert run.returncode == 1
    assert reason in stages["sampling"]["failures"][0]["reason"]
