"""A model's JSON files and request bodies, as editors and other programs really write them."""

import codecs
import json
import shutil

import pytest
from clients import complete
from sluice_server import ServerError, serve

NO_LIMIT = int(1e30)  # as transformers writes model_max_length
FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
]


def as_on_windows(value):
    text = "\n" + json.dumps(value, indent="\t", ensure_ascii=False) + "\n\n"
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


def with_a_huge_number(value):
    return json.dumps(value | {"model_max_length": NO_LIMIT}).encode()


@pytest.fixture
def sharded(model_copy, tiny_llama):
    (model_copy / "model.safetensors").unlink()
    return shutil.copytree(tiny_llama.parent / "sharded-fp16", model_copy, dirs_exist_ok=True)


def behaviour(binary, folder):
    with serve(binary, folder, "--device=cpu", "--threads=1") as server:
        reply = complete(server, prompt=[1, 2], seed=1, logprobs=1)
        return reply["choices"], server.post("/tokenize", {"prompt": "naïve 語"})


@pytest.mark.parametrize(
    ("save", "names"),
    [(as_on_windows, FILES), (with_a_huge_number, set(FILES) - {"tokenizer.json"})],
)
def test_files_read_as_clean_ones_do(binary, sharded, save, names):
    clean = behaviour(binary, sharded)
    for name in names:
        (sharded / name).write_bytes(save(json.loads((sharded / name).read_bytes())))
    assert behaviour(binary, sharded) == clean


def test_an_end_token_may_be_written_with_a_point(binary, model_copy):
    (model_copy / "generation_config.json").write_text('{"eos_token_id": [7.0]}')
    with serve(binary, model_copy, "--device=cpu") as server:
        [choice] = complete(server, prompt=[1], logit_bias={"7": 100})["choices"]
        assert choice["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{}".encode("utf-16"), "it is in UTF-16: save it as UTF-8"),
        (b'{\r\n"a": 1,\r\n}', "not valid JSON at line 3"),
        (b'{"eos_token_id": 1.5}', "eos_token_id must be a whole number"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(binary, model_copy, content, cause):
    (model_copy / "generation_config.json").write_bytes(content)
    with (
        pytest.raises(ServerError, match=f"generation_config.json: {cause}"),
        serve(binary, model_copy, "--device=cpu"),
    ):
        pass
