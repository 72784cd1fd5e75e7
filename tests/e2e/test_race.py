"""tools/race.py, with the tiny model and peers that are mocks."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mock_llm import DONE, mock_llm, one_token, text, usage
from race_rows import ROWS
from race_servers import Setup, llama_command
from sluice_server import PATIENCE_S

RACE = Path(__file__).parents[2] / "tools/race.py"


@pytest.fixture
def race(binary, tiny_llama, tmp_path):
    (tmp_path / "qwen3-0.6b").symlink_to(tiny_llama)

    def run(*options):
        command = [sys.executable, RACE, tmp_path, f"--binary={binary}", "--smoke", "--rows=1"]
        command += ["--threads=1", f"--results={tmp_path / 'race.json'}", *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        [outcomes] = json.loads((tmp_path / "race.json").read_text()).values()
        return done, outcomes

    return run


def peer(pause_s, output_tokens=4):
    async def script(call):
        await call.stream(text("a"), pause_s, text("b", "length"), usage(8, output_tokens), DONE)

    return mock_llm(script)


def test_the_ratio_is_to_the_best_peer_that_gave_full_replies(race):
    with peer(0.0) as fast, peer(0.2) as slow, peer(0.0, output_tokens=3) as short:
        peers = {"fast": fast, "slow": slow, "short": short}
        done, outcomes = race(*(f"--peer={name}={mock.url}" for name, mock in peers.items()))
    assert [call.body for call in fast.calls] == [call.body for call in slow.calls]
    assert done.returncode == 1
    assert "8 + 3 tokens" in outcomes["short"]["error"]
    rates = {name: outcome["tokens_per_s"] for name, outcome in outcomes.items()}
    assert 0 < rates["slow"] <= 20
    ratio = rates["sluice"] / max(rates["fast"], rates["slow"])
    assert f"| failed | {ratio:.2f}x (a peer failed) |" in done.stdout


def test_a_peer_past_the_limit_gets_a_bound_beside_the_saved_results(race):
    async def script(call):
        await (asyncio.sleep(PATIENCE_S) if call.number else one_token(call))

    race("--seed=1")
    with mock_llm(script) as stuck:
        done, _ = race(f"--peer=stuck={stuck.url}", "--only=stuck", "--time-limit=2", "--seed=1")
    assert re.search(r"\| [\d.]+ \| under [\d.]+ \| over [\d.]+x \|", done.stdout)


def test_a_ratio_of_unlike_runs_is_marked(race):
    race("--seed=1")
    with peer(0.0) as mock:
        done, _ = race(f"--peer=other={mock.url}", "--only=other", "--seed=2", "--threads=2")
    assert "x (seeds differ, threads differ) |" in done.stdout


def test_the_user_s_variables_do_not_reach_the_client(race, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("SLUICE_BENCH_TOP_P", "0.5")
    with peer(0.0) as mock:
        race(f"--peer=other={mock.url}", "--only=other")
    assert "Authorization" not in mock.calls[-1].headers
    assert "top_p" not in mock.calls[-1].body


def run_in(folder, *options):
    command = [sys.executable, RACE, folder, "--rows=1", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)


@pytest.mark.parametrize("options", [["--peer=sluice=x"], ["--llama=old", "--llama=new"]])
def test_two_servers_of_one_name_are_refused(tmp_path, options):
    assert "more than one server is named" in run_in(tmp_path, *options).stderr


def test_a_smoke_run_has_its_own_results(tmp_path):
    run_in(tmp_path, "--smoke", "--binary=./missing")
    assert [path.name for path in (tmp_path / "build").iterdir()] == ["race-smoke.json"]


@pytest.mark.parametrize("row", ROWS)
def test_each_llama_slot_gets_the_context_of_one_request(row):
    setup = Setup(row, Path(), threads=1)
    command = llama_command("llama-server", [], setup, port=1)
    slots, context = (command[command.index(flag) + 1] for flag in ("--parallel", "--ctx-size"))
    assert context == slots * setup.context
