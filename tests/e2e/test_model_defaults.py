"""What the model's own files decide about requests."""

import json
import shutil

import pytest
from clients import complete
from sluice_server import ServerError, serve

NEUTRAL = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
CHOSEN = {"temperature": 0.7, "top_p": 0.8, "top_k": 9, "min_p": 0.2, "repetition_penalty": 1.5}


def tokens(server, **fields):
    fields = {"prompt": "Hello", "seed": 1, "ignore_eos": True, "return_token_ids": True} | fields
    return complete(server, **fields)["choices"][0]["token_ids"]


def write_defaults(folder, **values):
    (folder / "generation_config.json").write_text(json.dumps(values))


@pytest.mark.parametrize("name", CHOSEN)
def test_a_default_applies_only_to_requests_that_leave_its_field_out(
    binary, server, model_copy, name
):
    write_defaults(model_copy, **{name: CHOSEN[name]}, max_new_tokens=100)
    with serve(binary, model_copy, "--device=cpu") as other:
        assert f"{name} {CHOSEN[name]}," in other.log()
        chosen = tokens(server, **{name: CHOSEN[name]}, max_tokens=100)
        assert tokens(other) == tokens(other, **{name: None}) == chosen
        assert tokens(other, **NEUTRAL) == tokens(server, max_tokens=100) != chosen


def test_max_new_tokens_is_no_limit_and_do_sample_is_not_read(binary, server, model_copy):
    write_defaults(model_copy, max_new_tokens=3, do_sample=False, top_k=0)
    with serve(binary, model_copy, "--device=cpu") as other:
        assert "max_tokens 3\n" in other.log()
        assert len(tokens(other)) == 3
        assert tokens(other, max_tokens=16) == tokens(server)


def test_generation_config_vllm_keeps_only_the_end_tokens(binary, server, model_copy):
    write_defaults(model_copy, **CHOSEN, max_new_tokens=3, eos_token_id=7)
    with serve(binary, model_copy, "--device=cpu", "--generation-config", "vllm") as other:
        assert "defaults: temperature 1, top_p 1, top_k 0, min_p 0" in other.log()
        assert tokens(other) == tokens(server)
        assert tokens(other, ignore_eos=False, logit_bias={7: 100}) == [7]


def test_a_bad_default_stops_the_start(binary, model_copy):
    write_defaults(model_copy, top_p=2)
    with (
        pytest.raises(ServerError, match="generation_config.json: top_p"),
        serve(binary, model_copy),
    ):
        pass


def test_gpt_oss_stops_on_its_three_named_tokens_but_not_between_messages(binary, tiny_llama):
    with serve(binary, tiny_llama.with_name("tiny-gpt-oss"), "--device=cpu") as server:
        lengths = {"<|return|>": 1, "<|call|>": 1, "<|endoftext|>": 1, "<|end|>": 16}
        for name, length in lengths.items():
            [token] = server.post("/tokenize", {"prompt": name})["tokens"]
            assert tokens(server, ignore_eos=False, logit_bias={token: 100}) == [token] * length
            assert tokens(server, logit_bias={token: 100}) == [token] * 16


def test_gpt_oss_serves_with_a_tokenizer_that_lacks_those_names(binary, model_copy, tiny_llama):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny_llama.with_name("tiny-gpt-oss") / name, model_copy)
    with serve(binary, model_copy, "--device=cpu") as server:
        assert tokens(server, ignore_eos=False, logit_bias={0: 100}) == [0] * 16
