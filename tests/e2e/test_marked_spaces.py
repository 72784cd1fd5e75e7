"""The server with tokenizers in the style of Llama 2, Mistral and Gemma, which write spaces as a
mark, may add one in front, and fall back on bytes."""

import json
import shutil

import pytest
from clients import complete, join_chunks, refusal, stream
from conftest import ROOT, TINY_LLAMA
from sluice_server import serve

FIXTURES = ROOT / "tests/model/tokenizer/fixtures"
BEGIN = 1
ROWLESS = "<image>"
BAD = "\ufffd"


def byte(value):
    return 3 + value


@pytest.fixture(scope="module", params=["llama2", "mistral", "gemma"])
def style(request):
    return request.param


@pytest.fixture(scope="module")
def server(binary, style, tmp_path_factory):
    """Random weights, with no row for the last token, as in Gemma 3."""
    folder = tmp_path_factory.mktemp(style)
    shutil.copy(TINY_LLAMA / "tokenizer_config.json", folder)
    tokenizer = json.loads((FIXTURES / style / "tokenizer.json").read_text())
    rows = len(
        tokenizer["model"]["vocab"].keys() | {t["content"] for t in tokenizer["added_tokens"]}
    )
    tokenizer["added_tokens"].append({"id": rows, "content": ROWLESS, "special": True})
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    config = json.loads((TINY_LLAMA / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"vocab_size": rows, "eos_token_id": 2})
    )
    with serve(binary, folder, "--device=cpu", "--load-format=dummy") as running:
        yield running


@pytest.fixture(scope="module")
def mark(style):
    return json.loads((FIXTURES / style / "tokenizer.json").read_text())["model"]["vocab"]["▁"]


def tokenize(server, text, **fields):
    return server.post("/tokenize", {"prompt": text, **fields})["tokens"]


def detokenize(server, tokens):
    return server.post("/detokenize", {"tokens": tokens})["prompt"]


def force(server, tokens, **fields):
    """The choice whose reply is `tokens`, which must differ. It is the same when streamed."""
    fields = {
        "prompt": [BEGIN],
        "max_tokens": len(tokens),
        "temperature": 0,
        "logprobs": 0,
        "return_token_ids": True,
        "logit_bias": {token: 100 - 20 * place for place, token in enumerate(tokens)},
        "repetition_penalty": 1000,
    } | fields
    (choice,) = complete(server, **fields)["choices"]
    assert [choice] == join_chunks(stream(server, **fields))
    assert choice["token_ids"] == tokens[: len(choice["token_ids"])]
    return choice


def test_a_reply_keeps_its_leading_space(server, mark):
    choice = force(server, [mark, byte(ord("x"))])
    assert (choice["text"], choice["logprobs"]["text_offset"]) == (" x", [0, 1])


def test_a_whole_sequence_loses_one_space_at_most(server, style, mark):
    kept = "  " if style == "gemma" else " "
    prompt = [mark, mark, byte(ord("x"))]
    assert detokenize(server, prompt) == kept + "x"
    choice = force(server, [byte(ord(" "))], prompt=prompt, echo=True)
    assert choice["text"] == kept + "x "
    assert choice["logprobs"]["text_offset"] == [0, len(kept) - 1, len(kept), len(kept) + 1]


@pytest.mark.parametrize("prompt", ["Z Z", " Z Z", "  Z", "<|end|>Z<|end|> Z", "▁Z▁ΩZ", "\nZ"])
def test_an_added_space_takes_no_room_in_an_echo(server, prompt):
    (choice,) = complete(server, prompt=prompt, echo=True, logprobs=0, max_tokens=0)["choices"]
    assert choice["text"] == prompt
    tokens = zip(choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"], strict=True)
    offsets = [offset for token, offset in tokens if token == "Z"]
    assert offsets == [offset for offset, character in enumerate(prompt) if character == "Z"]


@pytest.mark.parametrize(
    ("data", "text"), [(b"\n\xc3\xa9", "\né"), (b"\n\xc3", BAD * 2), (b"\xf0\x9fZ", BAD * 3)]
)
def test_every_byte_of_an_invalid_run_is_replaced(server, mark, data, text):
    run = [byte(value) for value in data]
    assert detokenize(server, run) == force(server, run)["text"] == text
    choice = force(server, [*run, mark])
    assert (choice["text"], choice["logprobs"]["text_offset"][-1]) == (text + " ", len(text))


def test_a_stop_string_in_a_run_of_bytes_ends_the_reply_at_once(server, mark):
    run = [byte(value) for value in b"Z\n\xff"]
    choice = force(server, run, stop="\n")
    assert (choice["text"], choice["token_ids"]) == ("Z", run[:2])
    choice = force(server, [*run, mark], stop="Z\n" + BAD)
    assert (choice["text"], choice["finish_reason"]) == (BAD * 3 + " ", "length")


def test_a_token_with_no_row_is_refused(server):
    token = tokenize(server, ROWLESS)[-1]
    assert detokenize(server, [token]) == ROWLESS
    for prompt in (f"one {ROWLESS}", [BEGIN, token]):
        refused = refusal(server, "/v1/completions", {"prompt": prompt})
        assert (refused.status, refused.error["param"]) == (400, "prompt")
    assert (
        f"token {token},"
        in refusal(server, "/v1/completions", {"prompt": ROWLESS}).error["message"]
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "one"},
        {"prompt": "<|begin|>one", "add_special_tokens": False},
        {"prompt": [BEGIN, 9]},
    ],
)
def test_a_prompt_has_one_bos(server, fields):
    (choice,) = complete(server, **fields, max_tokens=1, return_token_ids=True)["choices"]
    first, *rest = choice["prompt_token_ids"]
    assert first == BEGIN
    assert BEGIN not in rest
