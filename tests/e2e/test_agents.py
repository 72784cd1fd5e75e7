"""What Codex sends to /v1/responses and Claude Code to /v1/messages."""

import json

import pytest
from chat_models import CHAT_TOOLS, CLOCK, MESSAGES_TOOLS, PARIS, RESPONSES_TOOLS, forms
from clients import refusal
from streams import join_messages, join_responses, without_ids

CODEX_TOOLS = [
    {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "definition": "a: b"}},
    {"type": "namespace", "name": "mcp", "tools": [{"type": "function"} | CLOCK]},
    {"type": "web_search"},
]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"t":0.1}'}}
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi\nthere"},
    {"role": "assistant", "reasoning": "Hm", "content": "Wait.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "sunny"},
    {"role": "system", "content": "Reminder."},
    {"role": "user", "content": "And?"},
]


def parts(kind, *texts):
    return [{"type": kind, "text": text} for text in texts]


def assert_same_prompt_as_the_chat(actor, path, body):
    """Only an equal prompt has the same length and is found in the cache up to its last page."""
    salt = {"cache_salt": path, "max_tokens": 1}
    chat = {"messages": CONVERSATION, "tools": CHAT_TOOLS} | salt
    usage = actor.server.post(path, body | salt)["usage"]
    chat_usage = actor.server.post("/v1/chat/completions", chat)["usage"]
    assert chat_usage["prompt_tokens"] == usage["input_tokens"]
    assert chat_usage["prompt_tokens_details"]["cached_tokens"] >= usage["input_tokens"] - 32


@forms("harmony", "tagged")
def test_responses_input_is_the_same_conversation(actor):
    items = [
        {"type": "message", "role": "user", "content": parts("input_text", "Hi", "there")},
        {"type": "reasoning", "summary": [], "content": parts("reasoning_text", "Hm")},
        {"type": "message", "role": "assistant", "content": parts("output_text", "Wait.")},
        {"type": "function_call", "call_id": "c1"} | CALL["function"],
        {"type": "function_call_output", "call_id": "c1", "output": parts("input_text", "sunny")},
        {"role": "system", "content": "Reminder."},
        {"type": "agent_message", "content": parts("input_text", "And?")},
    ]
    body = {"instructions": "Be brief.", "input": items, "tools": RESPONSES_TOOLS, "store": False}
    body |= {"include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"}
    assert_same_prompt_as_the_chat(actor, "/v1/responses", body)


@forms("harmony", "tagged")
def test_messages_are_the_same_conversation(actor):
    system = parts("text", "x-anthropic-billing-header: cch=12345;", "Be brief.")
    system[1]["cache_control"] = {"type": "ephemeral"}
    thinking = {"type": "thinking", "thinking": "Hm", "signature": ""}
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"t": 0.1}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": parts("text", "sunny")}
    messages = [
        {"role": "user", "content": parts("text", "Hi", "there")},
        {"role": "assistant", "content": [thinking, *parts("text", "Wait."), use]},
        {"role": "user", "content": [result]},
        {"role": "system", "content": "Reminder."},
        {"role": "user", "content": "And?"},
    ]
    tools = [*MESSAGES_TOOLS, {"type": "web_search_20250305", "name": "web_search"}]
    body = {"system": system, "messages": messages, "tools": tools, "metadata": {"user_id": "u"}}
    assert_same_prompt_as_the_chat(actor, "/v1/messages?beta=true", body)


@forms("harmony", "tagged")
def test_custom_and_namespaced_tools_come_back_as_they_were_declared(actor):
    patch = '*** Begin Patch\n+say("é")'
    actor.will_write(calls=(("apply_patch", json.dumps({"input": patch})), ("mcp__clock", "{}")))
    body = {"input": "Hi", "tools": CODEX_TOOLS}
    output = join_responses(actor.server, body)["output"]
    done = {"status": "completed"}
    assert without_ids(output) == [
        {"type": "custom_tool_call", "name": "apply_patch", "input": patch} | done,
        {"type": "function_call", "namespace": "mcp", "name": "clock", "arguments": "{}"} | done,
    ]
    results = [
        {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": "ok"}
        for call in output
    ]
    body["input"] = [{"role": "user", "content": "Hi"}, *output, *results]
    assert actor.server.post("/v1/responses", body)["status"] == "completed"


@forms("harmony", "tagged")
def test_each_dialect_can_force_a_tool(actor):
    actor.will_write("Hm", calls=(PARIS,))
    forced = {"type": "function", "name": "clock"}
    body = {"input": "Hi", "tools": RESPONSES_TOOLS, "tool_choice": forced, "seed": 1}
    assert actor.server.post("/v1/responses", body)["output"][-1]["name"] == "clock"
    body = {"messages": CONVERSATION[1:2], "tools": MESSAGES_TOOLS, "seed": 1}
    body["tool_choice"] = forced | {"type": "tool"}
    assert actor.server.post("/v1/messages", body)["content"][-1]["name"] == "clock"


@pytest.mark.parametrize("form", ["harmony", "tagged", "bare"])
def test_a_response_has_the_logprobs_of_its_text(actors, form):
    answer = '{"name": "Bob 🎉"}'
    actors(form).will_write("Hm", answer)
    body = {"input": "Hi", "include": ["message.output_text.logprobs"], "tools": RESPONSES_TOOLS}
    [part] = actors(form).server.post("/v1/responses", body)["output"][-1]["content"]
    text = bytes(byte for entry in part["logprobs"] for byte in entry["bytes"]).decode()
    assert text == part["text"] == answer


@forms("harmony", "tagged")
def test_a_long_malformed_call_is_a_text_block(actor):
    arguments = '{"city": "' + "a raw\nbreak " * 20 + '"}'
    actor.will_write(calls=(PARIS, ("weather", arguments)))
    body = {"messages": CONVERSATION[1:2], "tools": MESSAGES_TOOLS}
    reply = actor.server.post("/v1/messages", body)
    assert [block["type"] for block in reply["content"]] == ["tool_use", "text"]
    assert (reply["content"][1]["text"], reply["stop_reason"]) == (arguments, "tool_use")
    assert without_ids(join_messages(actor.server, body)) == without_ids(reply)


@forms("harmony", "tagged")
def test_what_a_tool_returns_never_ends_the_session(actor):
    document = {"type": "document", "source": {"type": "text", "data": "a page"}}
    content = [document, {"type": "tool_reference", "tool_name": "grep"}, {"type": "image"}]
    messages = [*CONVERSATION[:3], CONVERSATION[3] | {"content": content}]
    assert "a page\ngrep\n[image left out" in actor.prompt(messages=messages)


@forms("harmony", "tagged")
def test_a_last_assistant_message_is_continued_up_to_a_stop_sequence(actor):
    actor.will_say(" is sunny. More")
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "It"}]
    reply = actor.server.post("/v1/messages", {"messages": messages, "stop_sequences": ["."]})
    assert reply["content"] == [{"type": "text", "text": " is sunny"}]
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", ".")


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("previous_response_id", "resp_1", "nothing is stored"),
        ("input", [{"type": "item_reference", "id": "1"}], "item_reference"),
        ("input", [{"role": "user", "content": [{"type": "input_image"}]}], "input_image"),
        ("tools", [{"type": "namespace", "name": "n" * 257, "tools": []}], "short name"),
        ("max_output_tokens", 100_000, "maximum context length"),
        ("tool_choice", {"type": "web_search"}, "web_search"),
    ],
)
@forms("harmony", "tagged")
def test_responses_refuse_by_their_own_field_names(actor, field, value, cause):
    error = refusal(actor.server, "/v1/responses", {"input": "Hi", field: value}).error
    assert error["param"] == field
    assert cause in error["message"]
