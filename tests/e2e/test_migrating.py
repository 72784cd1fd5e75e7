"""A command line that was written for vLLM, and the page that says what becomes of it."""

import re
import subprocess
from pathlib import Path

from sluice_server import PATIENCE_S, environment, serve

PAGE = Path(__file__).parents[2] / "docs/migrating.md"
TABLE = Path(__file__).parents[2] / "server/vllm_flags.c"


def table_rows(caption):
    """The cells of the page's table under `caption`."""
    table = PAGE.read_text().split(f"\n{caption}:\n\n")[1].split("\n\n")[0]
    return [row.split("|")[1:-1] for row in table.splitlines()[2:]]


def flags_in(cell):
    return re.findall(r"`(-[a-z-]+)`", cell)


def usage_error(binary, *arguments):
    """What the server says of its options. It goes no further, as it is given no model."""
    command = [binary, "serve", *arguments]
    result = subprocess.run(
        command, env=environment(), capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert result.returncode == 2
    return result.stderr


def test_every_flag_of_vllm_is_treated_as_the_manual_says(binary):
    idle = [flag for _, cell in table_rows("Accepted with any value") for flag in flags_in(cell)]
    refused = [flag for cell, _ in table_rows("Refused") for flag in flags_in(cell)]
    rows = table_rows("Accepted with these values, and otherwise refused")
    limited = {
        flag: re.findall("`(.*?)`", cell) for flags, cell in rows for flag in flags_in(flags)
    }
    in_manual = sorted(flag[2:] for flag in [*idle, *refused, *limited] if flag.startswith("--"))
    assert in_manual == sorted(re.findall(r'^    \{"(.*?)"', TABLE.read_text(), re.M))

    accepted = [f"{flag}=true" for flag in idle]
    accepted += [f"{flag}={value}" for flag, values in limited.items() for value in values]
    assert "name a model" in usage_error(binary, *accepted)
    for flag in [*refused, *limited]:
        assert "not supported" in usage_error(binary, f"{flag}=true"), flag


def test_a_refusal_does_not_show_a_token(binary):
    assert "hf_secret" not in usage_error(binary, "--hf-token", "hf_secret")


def test_accepted_flags_are_logged_in_one_line(binary, tiny_llama):
    with serve(binary, tiny_llama, "-tp", "1", "--enforce-eager", "--dtype=auto") as server:
        [line] = [line for line in server.log().splitlines() if "without effect" in line]
    assert line.endswith(": --tensor-parallel-size --enforce-eager --dtype")


def test_a_seed_for_the_server_repeats_a_series_of_unseeded_requests(binary, tiny_llama):
    def series(*options, probes=0):
        request = {"prompt": "Hello", "temperature": 2, "max_tokens": 24, "ignore_eos": True}
        with serve(binary, tiny_llama, *options) as server:
            for _ in range(probes):
                server.get("/health")
            replies = [server.post("/v1/completions", request) for _ in range(2)]
        return [reply["choices"][0]["text"] for reply in replies], replies[0]["id"]

    texts, first_id = series("--seed=0")
    texts_again, other_id = series("--seed=0", probes=1)
    assert texts == texts_again
    assert texts[0] != texts[1]
    assert first_id != other_id
    assert texts != series("--seed=1")[0]
    assert series()[0] != series()[0]


def test_a_dotted_flag_counts_as_the_whole(binary):
    assert "name a model" in usage_error(binary, "-cc.mode=3", "--limit-mm-per-prompt.image", "0")
    assert "speculative decoding" in usage_error(binary, "--speculative-config.method=ngram")
