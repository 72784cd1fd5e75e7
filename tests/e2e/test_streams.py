"""In every dialect, wherever a reply is cut, its stream joins to the unstreamed reply."""

import json

import pytest
from chat_models import CHAT_TOOLS, MESSAGES_TOOLS, PARIS, RESPONSES_TOOLS, forms
from streams import join_chat, join_messages, join_responses, open_stream, without_ids

ASK = [{"role": "user", "content": "Hi"}]
DIALECTS = {
    "chat": ("/v1/chat/completions", join_chat, "max_tokens"),
    "responses": ("/v1/responses", join_responses, "max_output_tokens"),
    "messages": ("/v1/messages", join_messages, "max_tokens"),
}
BODIES = {
    "chat": {"messages": ASK, "tools": CHAT_TOOLS, "logprobs": True, "top_logprobs": 1},
    "responses": {"input": ASK, "tools": RESPONSES_TOOLS, "top_logprobs": 1},
    "messages": {"messages": ASK, "tools": MESSAGES_TOOLS},
}
LONG_CALL = ("weather", json.dumps({"city": "the gate is low " * 8 + "é"}, ensure_ascii=False))


def assert_every_cut_joins(actor, dialect, token_count, **fields):
    path, join, limit = DIALECTS[dialect]
    for cut in range(token_count + 1):
        body = BODIES[dialect] | fields | {limit: cut}
        whole = actor.server.post(path, body)
        assert without_ids(join(actor.server, body)) == without_ids(whole), cut


@pytest.mark.parametrize("dialect", DIALECTS)
def test_reasoning_text_and_calls_join_at_every_cut(actor, dialect):
    token_count = actor.will_write("Hm 🎉", "I <look>.", (("clock", "{}"), PARIS))
    assert_every_cut_joins(actor, dialect, token_count)


@forms("harmony", "tagged")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_long_call_joins_at_every_cut(actor, dialect):
    assert_every_cut_joins(actor, dialect, actor.will_write(calls=(LONG_CALL,)))


@forms("harmony", "spelled")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_answer_that_meets_a_stop_string_joins_at_every_cut(actor, dialect):
    token_count = actor.will_write("a b", "é a a b c")
    assert_every_cut_joins(actor, dialect, token_count, stop=["a b"], stop_sequences=["a b"])


@pytest.mark.parametrize("dialect", DIALECTS)
def test_random_tokens_never_break_a_stream(actor, dialect):
    actor.will_say(end=False)
    path, join, limit = DIALECTS[dialect]
    for seed in range(6):
        body = BODIES[dialect] | {limit: 150, "seed": seed, "ignore_eos": True}
        assert without_ids(join(actor.server, body)) == without_ids(actor.server.post(path, body))


@forms("tagged")
def test_several_choices_join_and_their_calls_have_distinct_ids(actor):
    actor.will_write("Hm", calls=(PARIS, PARIS))
    body = BODIES["chat"] | {"n": 3}
    reply = join_chat(actor.server, body)
    assert without_ids(reply) == without_ids(actor.server.post("/v1/chat/completions", body))
    calls = [call for choice in reply["choices"] for call in choice["message"]["tool_calls"]]
    assert len({call["id"] for call in calls}) == 6


def test_long_arguments_arrive_as_they_are_written(actor):
    actor.will_write(calls=(("weather", json.dumps({"city": "x" * 300})),))
    chunks = open_stream(actor.server, "/v1/chat/completions", BODIES["chat"]).events()
    assert sum("tool_calls" in chunk["choices"][0]["delta"] for chunk in chunks) > 100
