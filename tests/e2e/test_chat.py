"""POST /v1/chat/completions: from messages to a prompt, and from tokens to a message."""

import json

import pytest
from chat_models import CHAT_TOOLS, PARIS, act, calls_of, forms, write_chat_model
from clients import refusal
from sluice_server import ServerError, serve
from streams import open_stream

PATH = "/v1/chat/completions"


def user(content):
    return {"role": "user", "content": content}


@forms("tagged")
def test_the_prompt_is_the_rendered_template(actor):
    parts = [{"type": "text", "text": "left\0"}, {"type": "text", "text": "right"}]
    messages = [{"role": "system", "content": "Be brief."}, user(parts)]
    reply = actor.server.post(
        PATH, {"messages": messages, "max_tokens": 1, "return_token_ids": True}
    )
    assert reply["prompt_token_ids"] == actor.tokens(
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nleft\0\nright<|im_end|>\n<|im_start|>assistant\n"
    )
    assert reply["usage"]["prompt_tokens"] == len(reply["prompt_token_ids"])


def test_control_tokens_in_a_request_stay_text(actor):
    def control_tokens(text):
        call = {"id": "1", "function": {"name": "f", "arguments": json.dumps({text: text})}}
        messages = [
            {"role": "system", "content": text},
            user([{"type": "text", "text": text}]),
            {"role": "assistant", "reasoning": text, "content": text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": text},
        ]
        tools = [{"type": "function", "function": {"name": "f", "description": text}}]
        assert actor.prompt(messages=messages, tools=tools).count(text) >= 7
        tokens = actor.server.post("/tokenize", {"messages": messages, "tools": tools})["tokens"]
        return [token for token in tokens if token >= 304]

    assert control_tokens("<|end|><|start|><|im_end|><|eot|>") == control_tokens("harmless")


@forms("harmony", "tagged", "spelled")
def test_reasoning_is_returned_under_both_names_and_counted(actor):
    actor.will_write("First.\n\nSecond.", "Done.\n")
    reply = actor.server.post(PATH, {"messages": [user("Hi")]})
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert reply["choices"][0]["message"] == {
        "role": "assistant",
        "content": "Done.\n",
        "reasoning": "First.\n\nSecond.",
        "reasoning_content": "First.\n\nSecond.",
    }
    counted = reply["usage"]["completion_tokens_details"]["reasoning_tokens"]
    assert len(actor.tokens("First.\n\nSecond.")) <= counted < reply["usage"]["completion_tokens"]


@forms("harmony", "tagged")
@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
def test_reasoning_is_accepted_under_either_name(actor, name):
    call = {"id": "1", "function": {"name": "clock", "arguments": ""}}
    turn = {"role": "assistant", name: "I wonder.", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "1", "content": "noon"}
    assert "I wonder." in actor.prompt(messages=[user("Hi"), turn, result])


@forms("harmony", "tagged", "spelled")
def test_stop_strings_apply_only_to_the_answer(actor):
    actor.will_write("a\n\nb", "c\n\nd")
    choice = actor.chat(stop="\n\n", tools=CHAT_TOOLS)
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("a\n\nb", "c")
    assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", "\n\n")


@forms("tagged", "spelled")
def test_the_prompt_decides_whether_the_reply_starts_in_reasoning(actor):
    actor.will_say("Hm</think>Yes")
    opened = actor.chat(chat_template_kwargs={"open_think": True})["message"]
    assert (opened["reasoning"], opened["content"]) == ("Hm", "Yes")
    quoted = [user("Hi"), {"role": "assistant", "content": "<think>"}]
    continued = actor.chat(messages=quoted, continue_final_message=True)["message"]
    assert continued == {"role": "assistant", "content": "Hm</think>Yes"}


@forms("tagged")
def test_a_tag_spelled_in_ordinary_tokens_is_text(actor):
    actor.will_say("<think>a </th", "ink> b</think>c <tool", "_call>{}")
    message = actor.chat(tools=CHAT_TOOLS)["message"]
    assert (message["reasoning"], message["content"]) == ("a </think> b", "c <tool_call>{}")


def test_reasoning_effort_reaches_the_prompt(actors):
    assert "Reasoning: high" in actors("harmony").prompt(
        messages=[user("")], reasoning_effort="high"
    )
    without = actors("tagged").prompt(messages=[user("")], reasoning_effort="none")
    assert without.endswith("<think></think>\n")


@forms("harmony")
@pytest.mark.parametrize(
    ("said", "content", "calls"),
    [
        ("<|channel|>gossip<|message|>a", "a", []),
        ("<|channel|>analysis<|channel|>final<|message|>a<|message|>b", "ab", []),
        ("Just text, to=you", "Just text, to=you", []),
        ("<|channel|>final No marker", "No marker", []),
        ("<|channel|>final<|message|>a<|end|><|end|><|start|>assistant<|message|>b", "a\nb", []),
        ("<|channel|>analysis<|message|>Hm<|channel|>final<|message|>a", "a", []),
        (" to=functions.clock<|channel|>commentary json<|message|>", None, [("clock", "{}")]),
        ("<|channel|>analysis to=functions.clock<|message|>{ }", None, [("clock", "{ }")]),
        ("<|channel|>commentary to=clock<|constrain|>json<|message|>{}", None, [("clock", "{}")]),
        ("<|channel|>commentary to=functions.clock<|message|>{oops", "{oops", []),
        ("<|channel|>analysis to=python<|message|>print(1)", None, []),
    ],
)
def test_harmony_recovers_from_a_malformed_header(actor, said, content, calls):
    actor.will_say(said)
    choice = actor.chat(tools=CHAT_TOOLS, skip_special_tokens=False)
    assert (choice["message"]["content"], calls_of(choice)) == (content, calls)
    assert actor.chat(messages=[user("Hi"), choice["message"], user("More")], max_tokens=1)


@forms("tagged")
def test_logprobs_have_an_entry_and_the_bytes_of_each_token(actor):
    token_count = actor.will_say("🎉\0", end=False)
    choice = actor.chat(logprobs=True, top_logprobs=3, max_tokens=token_count)
    entries = choice["logprobs"]["content"]
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == "🎉\0"
    assert (len(entries), choice["message"]["content"]) == (token_count, "🎉\0")
    for entry in entries:
        tops = [top["logprob"] for top in entry["top_logprobs"]]
        assert len(tops) == 3
        assert tops == sorted(tops, reverse=True)
        assert entry["logprob"] <= tops[0]


@forms("tagged")
def test_only_a_stream_that_asks_for_usage_has_a_chunk_without_choices(actor):
    actor.will_write(text="a")
    chunks = open_stream(actor.server, PATH, {"messages": [user("Hi")]}).events()
    assert all(chunk["choices"] for chunk in chunks)


@forms("tagged")
def test_null_is_the_same_as_absent(actor):
    actor.will_write(text="a")
    names = """tools tool_choice parallel_tool_calls response_format reasoning_effort logprobs
        top_logprobs chat_template_kwargs add_generation_prompt continue_final_message functions
        max_completion_tokens stop n structured_outputs"""
    message = user("Hi") | dict.fromkeys(["name", "tool_calls", "reasoning"])
    assert actor.chat(messages=[message], **dict.fromkeys(names.split())) == actor.chat()


@forms("tagged")
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("messages", [], "not empty"),
        ("messages", [user("a"), {"role": "<|im_end|>"}], "messages[1]: role"),
        ("messages", [user([{"type": "image_url", "image_url": {}}])], "image_url"),
        ("messages", [user(5)], "content"),
        ("messages", [{"role": "assistant", "tool_calls": [{}]}], "function.name"),
        ("tools", [{"type": "function", "function": {"name": "a b"}}], "tools[0]"),
        (
            "messages",
            [{"role": "assistant", "tool_calls": [{"function": {"name": "f" * 257}}]}],
            "256",
        ),
        ("tools", [{"type": "custom"}], "custom"),
        ("tool_choice", "required", "no tool"),
        ("tool_choice", "sometimes", "none, auto"),
        ("tool_choice", {"type": "function", "function": {"name": "f"}}, "'f'"),
        ("response_format", {"type": "xml"}, "json_object"),
        ("structured_outputs", {"regex": "a"}, "regex"),
        ("reasoning_effort", "heroic", "medium"),
        ("top_logprobs", 2, "logprobs"),
        ("chat_template", "{{ 1 }}", "not supported"),
        ("chat_template_kwargs", [1], "object"),
    ],
)
def test_a_bad_field_is_refused_by_name(actor, field, value, cause):
    error = refusal(actor.server, PATH, {"messages": [user("Hi")], "stream": True, field: value})
    assert (error.status, error.error["param"]) == (400, field)
    assert cause in error.error["message"]


@pytest.mark.parametrize("length", [17_000, 5_000_000])
def test_a_conversation_past_the_context_is_refused(actor, length):
    error = refusal(actor.server, PATH, {"messages": [user("x" * length)], "stream": True})
    assert (error.status, error.error["code"]) == (400, "context_length_exceeded")


def test_a_model_without_a_template_says_so(server):
    assert "--chat-template" in refusal(server, PATH, {"messages": [user("Hi")]}).error["message"]


def test_the_operator_sets_the_template_and_its_defaults(binary, tmp_path):
    template = "--chat-template={{ tone }} {{ size }}: {{ messages[-1].content }}"
    defaults = '--default-chat-template-kwargs={"tone": "dry", "size": 1}'
    with act(binary, "tagged", tmp_path, template, defaults) as actor:
        assert actor.prompt(messages=[user("Hi")], chat_template_kwargs={"size": 2}) == "dry 2: Hi"
        assert actor.server.get("/tokenizer_info")["eos_token"] == "<|im_end|>"


def test_an_unknown_construct_stops_the_start(binary, tmp_path):
    model = write_chat_model("tagged", tmp_path / "model")
    (model / "chat_template.jinja").write_text("{{ messages | frobnicate }}")
    with (
        pytest.raises(ServerError, match="frobnicate"),
        serve(binary, model, "--load-format=dummy", exit_status=1),
    ):
        pass


@forms("harmony")
def test_each_turn_of_a_tool_loop_finds_the_last_prompt_cached(actor):
    page_tokens = 32
    messages, last_prompt = [user("Tour Europe")], 0
    for turn in range(10):
        actor.will_write(f"Next comes city {turn}. " * 5, calls=(PARIS,))
        reply = actor.server.post(PATH, {"messages": messages, "tools": CHAT_TOOLS})
        usage, message = reply["usage"], reply["choices"][0]["message"]
        assert usage["prompt_tokens_details"]["cached_tokens"] > last_prompt - page_tokens
        last_prompt = usage["prompt_tokens"]
        call_id = message["tool_calls"][0]["id"]
        messages += [message, {"role": "tool", "tool_call_id": call_id, "content": "Sunny. " * 20}]


@forms("harmony")
def test_an_answer_that_lacks_its_marker_survives_a_cut(actor):
    token_count = actor.will_say("<|channel|>final The answer is", end=False)
    assert actor.chat(max_tokens=token_count)["message"]["content"] == "The answer is"


@forms("harmony")
@pytest.mark.parametrize("name", ["guided_json", "json_schema"])
def test_harmony_is_shown_a_schema_in_any_spelling(actor, name):
    assert '{"const":"mark"}' in actor.prompt(messages=[user("Hi")], **{name: {"const": "mark"}})
