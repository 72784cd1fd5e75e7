"""Each family through the binary, on what tools/make_checkpoint.py writes."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from clients import complete
from safetensors import safe_open
from sluice_server import serve

ROOT = Path(__file__).parents[2]
FIXTURES = sorted(path.parent for path in ROOT.glob("tests/fixtures/*/logprobs.json"))


def make_checkpoint(*arguments):
    command = [sys.executable, ROOT / "tools/make_checkpoint.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def text_shapes(folder):
    shapes = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            names = file.keys()
            shapes |= {name: file.get_slice(name).get_shape() for name in names}
    return {
        name: shape for name, shape in shapes.items() if not name.startswith(("vision", "multi"))
    }


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_written_checkpoint_has_the_tensors_of_transformers_and_serves(binary, fixture, tmp_path):
    assert make_checkpoint(fixture, tmp_path, "--tokenizer", "--shard-bytes=5e4").returncode == 0
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    if not fixture.name.endswith("-fused"):
        assert text_shapes(tmp_path) == text_shapes(fixture)
    with serve(binary, tmp_path, "--device=cpu", "--threads=1") as server:
        fields = {"prompt": "A gate, 2 fields.", "echo": True, "logprobs": 0, "ignore_eos": True}
        [choice] = complete(server, **fields)["choices"]
        assert choice["text"].startswith("A gate, 2 fields.")
        assert choice["text"].isascii()
        assert all(map(math.isfinite, choice["logprobs"]["token_logprobs"][1:]))


def test_the_seed_alone_decides_the_weights(tiny_llama, tmp_path):
    def weights(name, seed):
        make_checkpoint(tiny_llama, tmp_path / name, f"--seed={seed}")
        return (tmp_path / name / "model-00001-of-00001.safetensors").read_bytes()

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_nothing_is_overwritten_or_guessed(model_copy, tmp_path):
    assert "not empty" in make_checkpoint(model_copy, model_copy).stderr
    (model_copy / "config.json").write_text(json.dumps({"model_type": "mamba"}))
    assert "'mamba' is not supported" in make_checkpoint(model_copy, tmp_path / "new").stderr
