"""tools/race.py, with the tiny model and peers that are mocks."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mock_llm import DONE, mock_llm, one_token, text, usage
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
    assert f"| failed | {ratio:.2f}x |" in done.stdout


def test_a_peer_past_the_limit_gets_a_bound_beside_the_saved_results(race):
    async def script(call):
        await (asyncio.sleep(PATIENCE_S) if call.number else one_token(call))

    race()
    with mock_llm(script) as stuck:
        done, _ = race(f"--peer=stuck={stuck.url}", "--only=stuck", "--time-limit=2")
    assert re.search(r"\| [\d.]+ \| under [\d.]+ \| over [\d.]+x \|", done.stdout)
