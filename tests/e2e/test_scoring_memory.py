"""Scoring a prompt needs a row of logits for each of its tokens, but only a few rows at a time."""

import json
import re
from pathlib import Path

from sluice_server import serve

VOCAB_SIZE = 151_936
ROW_BYTES = 4 * VOCAB_SIZE


def peak_bytes_after_scoring(server, token_count):
    prompt = [index * 7919 % VOCAB_SIZE for index in range(token_count)]
    request = {"prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 0}
    [choice] = server.post("/v1/completions", request)["choices"]
    assert len(choice["logprobs"]["token_logprobs"]) == token_count
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


def test_a_longer_prompt_keeps_no_more_logits(binary, endless_model, tmp_path):
    folder, *options = endless_model
    config = json.loads((Path(folder) / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": VOCAB_SIZE}))
    with serve(binary, tmp_path, *options) as server:
        short_peak = peak_bytes_after_scoring(server, 128)
        long_peak = peak_bytes_after_scoring(server, 640)
    assert long_peak - short_peak < 32 * ROW_BYTES
