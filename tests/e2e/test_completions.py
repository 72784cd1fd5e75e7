"""What the routes answer."""

import json
import math

import pytest
from clients import (
    BEGIN,
    CONTEXT,
    END,
    END_OF_TURN,
    PADDING_ROW,
    VOCAB_SIZE,
    complete,
    completion_request,
    exchange,
    join_chunks,
    refusal,
    stream,
)
from sluice_server import serve

NOTHING_CACHED = {"prompt_tokens_details": {"cached_tokens": 0}}


def ids_of(server, text):
    return server.post("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]


def forcing(*tokens):
    """Fields that force up to four distinct tokens: each one's penalty makes way for the next."""
    bias = {str(token): 100 - 25 * rank for rank, token in enumerate(tokens)}
    return {
        "prompt": [1],
        "logit_bias": bias,
        "repetition_penalty": 1e6,
        "temperature": 0,
        "max_tokens": len(tokens),
    }


def in_both_modes(server, **fields):
    """The choices, once a stream has been seen to add up to the unstreamed reply."""
    fields = {"seed": 1, "return_token_ids": True} | fields
    choices = complete(server, **fields)["choices"]
    assert join_chunks(stream(server, **fields)) == choices
    return choices


def test_a_reply_has_openai_s_shape(server):
    reply = complete(server, model="alias", prompt=[5, 6, 7], ignore_eos=True)
    assert reply["id"].startswith("cmpl-")
    assert (reply["object"], reply["model"]) == ("text_completion", "tiny")
    counts = {"prompt_tokens": 3, "completion_tokens": 16, "total_tokens": 19}
    assert reply["usage"] == counts | NOTHING_CACHED
    [choice] = reply["choices"]
    assert (choice["index"], choice["finish_reason"], choice["logprobs"]) == (0, "length", None)


@pytest.mark.parametrize(("cut", "text"), [(1, "\ufffd"), (2, "\ufffd"), (3, "\ufffd"), (4, "🎉")])
def test_a_character_in_four_tokens_is_the_same_in_both_modes_at_every_cut(server, cut, text):
    [choice] = in_both_modes(server, **forcing(*ids_of(server, "🎉")[:cut]), logprobs=0)
    assert choice["text"] == text
    assert choice["logprobs"]["tokens"] == [f"bytes:\\x{byte:02x}" for byte in "🎉".encode()[:cut]]


def test_text_is_the_lossy_decoding_of_the_tokens_bytes(server):
    for choice in in_both_modes(
        server, prompt=[1], n=8, max_tokens=100, temperature=50, logprobs=0
    ):
        data = b"".join(
            bytes.fromhex(name[6:].replace("\\x", "")) if name[:6] == "bytes:" else name.encode()
            for name, token in zip(choice["logprobs"]["tokens"], choice["token_ids"], strict=True)
            if token < BEGIN
        )
        assert choice["text"] == data.decode(errors="replace")


def test_a_stop_string_across_tokens_is_cut_out(server):
    fields = forcing(*ids_of(server, "re gen!")) | {"stop": ["ge"], "max_tokens": 100}
    [choice] = in_both_modes(server, **fields)
    assert (choice["text"], choice["finish_reason"], choice["stop_reason"]) == ("re ", "stop", "ge")
    assert complete(server, **fields)["usage"]["completion_tokens"] == 3
    assert in_both_modes(server, **fields, include_stop_str_in_output=True)[0]["text"] == "re ge"


def test_usage_comes_in_one_last_chunk_and_only_on_request(server):
    fields = {"prompt": [5, 6], "max_tokens": 3, "n": 2, "ignore_eos": True}
    assert all(chunk["choices"] and not chunk["usage"] for chunk in stream(server, **fields))
    *chunks, last = stream(server, **fields, stream_options={"include_usage": True})
    assert all(chunk["choices"] and not chunk["usage"] for chunk in chunks)
    assert {chunk["id"] for chunk in chunks} == {last["id"]}
    assert last["choices"] == []
    counts = {"prompt_tokens": 2, "completion_tokens": 6, "total_tokens": 8}
    assert last["usage"] == counts | NOTHING_CACHED
    running = {"include_usage": True, "continuous_usage_stats": True}
    chunks = stream(server, **fields, stream_options=running)
    assert [chunk["usage"]["completion_tokens"] for chunk in chunks] == [1, 2, 3, 4, 5, 6, 6]


def test_an_invalid_stream_is_refused_before_any_header(server):
    body = {"prompt": [5] * (CONTEXT + 1), "stream": True}
    response = exchange(server, completion_request(body))
    assert (response.status, response.headers["content-type"]) == (400, "application/json")
    error = response.json()["error"]
    assert (error["type"], error["code"]) == ("invalid_request_error", "context_length_exceeded")


def test_the_default_length_shrinks_to_fit_the_context(server):
    reply = complete(server, prompt=[5] * (CONTEXT - 2), ignore_eos=True)
    assert reply["usage"]["total_tokens"] == CONTEXT


OPTIONAL_FIELDS = """model max_tokens max_completion_tokens min_tokens temperature top_p top_k min_p
    n repetition_penalty frequency_penalty presence_penalty logit_bias stop stop_token_ids echo
    ignore_eos logprobs return_token_ids stream stream_options skip_special_tokens suffix best_of
    include_stop_str_in_output add_special_tokens response_format prompt_logprobs user"""


def test_null_is_the_same_as_absent(server):
    wanted = complete(server, prompt="Hello", seed=3)["choices"]
    for name in OPTIONAL_FIELDS.split():
        assert complete(server, prompt="Hello", seed=3, **{name: None})["choices"] == wanted, name


def test_without_a_seed_replies_differ(server):
    fields = {"prompt": "Hello", "seed": None, "temperature": 50, "ignore_eos": True}
    assert complete(server, **fields)["choices"] != complete(server, **fields)["choices"]


@pytest.mark.parametrize(
    "narrow",
    [{"temperature": t} for t in (1e-4, 1e-8, 1e-40)]
    + [{"top_p": 1e-9}, {"top_k": 1}, {"min_p": 1}],
)
def test_the_narrowest_sampling_is_greedy(server, narrow):
    greedy = complete(server, prompt="Hello", temperature=0)["choices"]
    assert complete(server, prompt="Hello", **narrow)["choices"] == greedy


def test_top_k_has_several_spellings_of_off(server):
    fields = {"prompt": "Hello", "seed": 4, "temperature": 2}
    wanted = complete(server, **fields)["choices"]
    for top_k in (0, -1, VOCAB_SIZE + 1, 2**32 + 1):
        assert complete(server, **fields, top_k=top_k)["choices"] == wanted
    assert complete(server, **fields, top_k=2)["choices"] != wanted


@pytest.mark.parametrize("name", ["frequency_penalty", "presence_penalty", "repetition_penalty"])
def test_each_penalty_lessens_repeats(server, name):
    def distinct_tokens(**penalty):
        fields = {"prompt": "Hello", "temperature": 0, "max_tokens": 100, "ignore_eos": True}
        return len(set(in_both_modes(server, **fields, **penalty)[0]["token_ids"]))

    assert distinct_tokens(**{name: 2}) > distinct_tokens()


def test_a_prompt_in_a_list_gets_the_replies_that_it_gets_alone(server):
    prompts = ["Hello", [5, 6], [7]]
    together = in_both_modes(server, prompt=prompts, n=2, logprobs=1)
    assert [choice["index"] for choice in together] == list(range(6))
    assert together[0]["token_ids"] != together[1]["token_ids"]
    assert together[2]["prompt_token_ids"] == [5, 6]
    alone = [c for p in prompts for c in in_both_modes(server, prompt=p, n=2, logprobs=1)]
    assert [c | {"index": 0} for c in together] == [c | {"index": 0} for c in alone]


def test_a_row_with_no_token_has_no_text(server):
    [choice] = in_both_modes(server, **forcing(PADDING_ROW, *ids_of(server, "a")), logprobs=0)
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("a", ["token_id:314", "a"])


def test_zero_tokens_scores_the_prompt_and_one_gives_one(server):
    fields = {"prompt": "Hello", "echo": True, "logprobs": 1, "max_tokens": 0}
    [choice] = in_both_modes(server, **fields)
    assert (choice["text"], choice["finish_reason"]) == ("Hello", "length")
    assert choice["logprobs"]["tokens"] == ["<|begin|>", "Hel", "lo"]
    assert complete(server, **fields)["usage"]["completion_tokens"] == 0
    assert in_both_modes(server, prompt=[5], max_tokens=0)[0]["text"] == ""
    for name in ("max_tokens", "max_completion_tokens"):
        assert complete(server, prompt="Hello", **{name: 1})["usage"]["completion_tokens"] == 1


def test_nul_is_text_like_any_other(server):
    tokens = ids_of(server, "left\0right")
    assert server.post("/detokenize", {"tokens": tokens})["prompt"] == "left\0right"
    fields = forcing(*ids_of(server, "a\0b"))
    assert in_both_modes(server, **fields, logprobs=1)[0]["text"] == "a\0b"
    assert in_both_modes(server, **fields, stop="\0b")[0]["text"] == "a"


def test_an_echo_has_one_aligned_entry_for_each_token(server):
    prompt = ids_of(server, "Hello é gate!")
    assert len(prompt) == 7
    fields = {"echo": True, "logprobs": 2, "max_tokens": 1, "temperature": 0}
    logprobs = in_both_modes(server, prompt=prompt, **fields)[0]["logprobs"]
    assert {len(column) for column in logprobs.values()} == {8}
    assert logprobs["text_offset"] == [0, 3, 5, 6, 6, 7, 12, 13]
    assert (logprobs["token_logprobs"][0], logprobs["top_logprobs"][0]) == (None, None)
    for i in range(1, 8):
        assert logprobs["top_logprobs"][i][logprobs["tokens"][i]] == logprobs["token_logprobs"][i]
    assert logprobs["token_logprobs"][-1] == max(logprobs["top_logprobs"][-1].values())


@pytest.mark.parametrize(
    ("prompt", "offsets"), [("Hello", [0, 0, 3]), ("<|begin|>Hello", [0, 0, 9, 12])]
)
def test_an_added_bos_takes_no_room_in_an_echo(server, prompt, offsets):
    [choice] = in_both_modes(server, prompt=prompt, echo=True, logprobs=0, max_tokens=0)
    assert (choice["text"], choice["logprobs"]["text_offset"]) == (prompt, offsets)


def test_logprobs_are_the_model_s_own_whatever_the_sampling(server):
    fields = {"prompt": [1], "logprobs": 20, "max_tokens": 1, "return_tokens_as_token_ids": True}
    [plain] = in_both_modes(server, **fields, temperature=0)[0]["logprobs"]["top_logprobs"]
    steered = in_both_modes(server, **fields, temperature=0.3, top_k=2, logit_bias={"9": 100})[0]
    assert steered["logprobs"]["tokens"] == ["token_id:9"]
    assert plain.items() <= steered["logprobs"]["top_logprobs"][0].items()
    assert len(plain) == 20
    assert 0 < sum(map(math.exp, plain.values())) < 1


def test_every_end_token_ends_the_reply_unless_ignored(binary, model_copy):
    """Two come from generation_config.json, and a third from the tokenizer."""
    (model_copy / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|begin|>"}))
    with serve(binary, model_copy) as server:
        for token in (END, END_OF_TURN, BEGIN):
            fields = {"prompt": [1], "logit_bias": {token: 100}, "skip_special_tokens": False}
            [choice] = in_both_modes(server, **fields)
            assert (choice["text"], choice["token_ids"]) == ("", [token])
            assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", None)
            assert in_both_modes(server, **fields, ignore_eos=True)[0]["token_ids"] == [token] * 16
            assert in_both_modes(server, **fields, min_tokens=3)[0]["token_ids"].index(token) == 3


def test_a_stop_token_ends_the_reply_even_with_ignore_eos(server):
    a, b, c = ids_of(server, "acb")
    [choice] = in_both_modes(server, **forcing(a, b, c), stop_token_ids=[b], ignore_eos=True)
    assert (choice["text"], choice["finish_reason"], choice["stop_reason"]) == ("a", "stop", b)


def test_models_lists_every_served_name(server):
    models = server.get("/v1/models")["data"]
    assert [(m["id"], m["max_model_len"]) for m in models] == [
        ("tiny", CONTEXT),
        ("alias", CONTEXT),
    ]
    unknown = refusal(server, "/v1/completions", {"model": "é" * 300, "prompt": "a"})
    assert (unknown.status, unknown.error["code"]) == (404, "model_not_found")


def test_tokenize_and_detokenize_are_inverses(server):
    reply = server.post("/tokenize", {"prompt": "Hello, 世界"})
    assert (reply["count"], reply["max_model_len"]) == (len(reply["tokens"]), CONTEXT)
    assert server.post("/detokenize", reply) == {"prompt": "<|begin|>Hello, 世界"}
    assert refusal(server, "/tokenize", {"prompt": [1]}).error["param"] == "prompt"
    assert refusal(server, "/detokenize", {"tokens": [VOCAB_SIZE]}).error["param"] == "tokens"


@pytest.mark.parametrize("body", [b"", b"[]", b'{"prompt":', b'{"prompt":"\xff"}', b"[" * 5000])
def test_a_body_that_is_not_a_json_object_is_a_400(server, body):
    assert refusal(server, "/v1/completions", body).status == 400


def test_without_a_tokenizer_ids_work_and_text_is_refused(binary, endless_model):
    with serve(binary, *endless_model) as server:
        [choice] = in_both_modes(server, prompt=[5], ignore_eos=True, echo=True, logprobs=1)
        assert (choice["text"], len(choice["token_ids"])) == ("", 16)
        for path in ("/v1/completions", "/tokenize", "/detokenize"):
            refused = refusal(server, path, {"prompt": "Hello", "tokens": [5]})
            assert refused.status == 400
            assert "tokenizer.json" in refused.error["message"]
