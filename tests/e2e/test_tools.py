"""Tool calls and structured answers in a chat, in each form of reply."""

import json

import jsonschema
import pytest
from chat_models import CHAT_TOOLS, CLOCK, PARIS, WEATHER, calls_of, forms, tool
from clients import complete, refusal

ASK = [{"role": "user", "content": "Hi"}]
SCHEMAS = {function["name"]: function["parameters"] for function in (WEATHER, CLOCK)}
STRICT_TOOLS = [{"type": "function", "function": f | {"strict": True}} for f in (WEATHER, CLOCK)]
VERDICT = tool("verdict", score={"type": "integer", "minimum": 1, "maximum": 5})["parameters"]
VERDICT_FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": VERDICT}}


def named(name):
    return {"type": "function", "function": {"name": name}}


def history_after(choice):
    calls = choice["message"].get("tool_calls", [])
    results = [{"role": "tool", "tool_call_id": c["id"], "content": c["id"][::-1]} for c in calls]
    return [*ASK, choice["message"], *results]


def assert_calls_are_valid(choice, names):
    assert choice["finish_reason"] == "tool_calls"
    assert calls_of(choice)
    for name, arguments in calls_of(choice):
        assert name in names
        jsonschema.validate(json.loads(arguments), SCHEMAS[name])


def test_parallel_calls_come_back_and_are_all_kept_in_the_history(actor):
    actor.will_write(calls=(PARIS, ("clock", "{}")))
    choice = actor.chat(tools=CHAT_TOOLS)
    assert calls_of(choice) == [PARIS, ("clock", "{}")]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
    history = history_after(choice)
    prompt = actor.prompt(messages=history)
    assert all(word in prompt for word in ("Paris", "clock", *(m["content"] for m in history[2:])))
    assert '\\"' not in prompt


def test_without_parallel_calls_the_first_ends_the_reply(actor):
    actor.will_write(calls=(PARIS, ("clock", "{}")))
    choice = actor.chat(tools=CHAT_TOOLS, parallel_tool_calls=False)
    assert (calls_of(choice), choice["finish_reason"]) == ([PARIS], "tool_calls")


def test_a_call_that_is_cut_short_ends_in_length_and_can_be_sent_back(actor):
    token_count = actor.will_write(calls=(("weather", '{"city": "Constantinople"}'),))
    choice = actor.chat(
        tools=CHAT_TOOLS, max_tokens=token_count - (24 if actor.form == "spelled" else 9)
    )
    [(name, arguments)] = calls_of(choice)
    assert (choice["finish_reason"], name) == ("length", "weather")
    assert arguments.startswith('{"city": "C')
    assert not arguments.endswith("}")
    assert actor.chat(messages=history_after(choice), tools=CHAT_TOOLS, max_tokens=1)


@forms("harmony", "tagged")
def test_no_cut_shows_the_frame_of_a_call(actor):
    for cut in range(1, actor.will_write(calls=(PARIS,))):
        assert not actor.chat(tools=CHAT_TOOLS, max_tokens=cut)["message"]["content"]


@forms("tagged", "spelled", "bare")
def test_tags_and_braces_inside_an_argument_are_its_text(actor):
    call = ("weather", '{"city": "\\"}} </tool_call> </think>", "n": [{"a": 1e2}]}')
    actor.will_write(calls=(call,))
    assert calls_of(actor.chat(tools=CHAT_TOOLS)) == [call]


@forms("tagged", "spelled")
@pytest.mark.parametrize(
    ("inside", "arguments"),
    [
        ('{"name": "clock"}', "{}"),
        ('{"name": "clock", "arguments": {}}}\n</tool_call>', "{}"),
        ('{"arguments": {"a": 1}, "name": "clock"}', '{"a": 1}'),
        ('{"name":"clock","arguments":"{\\"a\\": 1}"}', '{"a": 1}'),
        ('{ "name" : "cl\\u006fck" , "parameters" : null }', "{}"),
    ],
)
def test_other_spellings_of_a_call_are_understood(actor, inside, arguments):
    actor.will_say(f"Wait.\n<tool_call>{inside}")
    choice = actor.chat(tools=CHAT_TOOLS)
    assert (choice["message"]["content"], calls_of(choice)) == ("Wait.", [("clock", arguments)])


@forms("tagged", "spelled", "bare")
@pytest.mark.parametrize(
    "said",
    [
        "a\n<tool_call>\nnot JSON\n</tool_call>\n",
        '<tool_call>{"name": "clock", "arguments": {"a": }}</tool_call>',
        '<tool_call>{"name": "clock", "arguments": {"a": 1</tool_call>',
        '<tool_call>{"name": "clock", "arguments": [1]}</tool_call>',
        '<tool_call>{"name": 5}</tool_call>',
        "<tool_call><tool_call> </tool_call></think>",
        '{"name": "Alice", "parameters": {}}',
        ' {"name": "clock", "parameters": {"a": oops}} and so on',
        '{"name": "clock", "colour": "red"}',
        '{"name": "clock"}',
        "{}",
    ],
)
def test_what_is_no_sound_call_becomes_text_whole(actor, said):
    actor.will_say(said)
    choice = actor.chat(tools=CHAT_TOOLS)
    assert choice["message"] == {"role": "assistant", "content": said}
    assert choice["finish_reason"] == "stop"


@forms("bare")
@pytest.mark.parametrize("tools", [CHAT_TOOLS, STRICT_TOOLS])
def test_llamas_python_tag_is_not_shown(actor, tools):
    actor.will_say('<|python_tag|>{"name": "clock", "parameters": {}}')
    choice = actor.chat(tools=tools, skip_special_tokens=False)
    assert (choice["message"]["content"], calls_of(choice)) == (None, [("clock", "{}")])


@forms("harmony")
def test_no_call_escapes_its_schema_by_following_the_answer(actor):
    call = "<|start|>assistant<|channel|>commentary to=functions.weather<|message|>{}"
    actor.will_say(f"<|channel|>final<|message|>Hi<|end|>{call}")
    assert actor.chat(tools=STRICT_TOOLS)["message"] == {"role": "assistant", "content": "Hi"}


@forms("bare")
def test_an_answer_that_could_pass_for_a_strict_call_is_refused(actor):
    body = {"messages": ASK, "tools": STRICT_TOOLS, "response_format": {"type": "json_object"}}
    assert refusal(actor.server, "/v1/chat/completions", body).error["param"] == "response_format"


def test_a_long_malformed_call_does_not_count_as_complete(actor):
    actor.will_write(calls=(PARIS, ("weather", '{"city": "' + "a raw\nbreak " * 20 + '"}')))
    assert actor.chat(tools=CHAT_TOOLS)["finish_reason"] == "stop"


@forms("tagged")
def test_an_integer_beyond_64_bits_is_a_real_and_spoils_no_other(actor):
    actor.will_write(calls=(("clock", '{"a": 12345678901234567890, "b": 1}'),))
    tools = [{"type": "function", "function": tool("clock", a={"minimum": 0, "maximum": 2**63})}]
    prompt = actor.prompt(messages=history_after(actor.chat(tools=tools)), tools=tools)
    assert '{"minimum": 0, "maximum": 9.223372036854776e+18}' in prompt
    assert '{"a": 1.2345678901234567e+19, "b": 1}' in prompt


def test_with_the_choice_none_no_tool_is_shown_or_called(actor):
    actor.will_write(calls=(PARIS,))
    choice = actor.chat(tools=CHAT_TOOLS, tool_choice="none")
    assert calls_of(choice) == []
    assert "Paris" in choice["message"]["content"]
    assert "weather" not in actor.prompt(messages=ASK, tools=CHAT_TOOLS, tool_choice="none")


@pytest.mark.parametrize(
    ("tool_choice", "names"),
    [
        ("required", {"weather", "clock"}),
        (named("weather"), {"weather"}),
        (
            {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [named("clock")]},
            },
            {"clock"},
        ),
    ],
)
def test_a_forced_call_is_made_after_the_reasoning_whatever_the_model_wants(
    actor, tool_choice, names
):
    actor.will_write("I would rather not.", "No.")
    for seed in range(8):
        choice = actor.chat(
            tools=CHAT_TOOLS, tool_choice=tool_choice, seed=seed, parallel_tool_calls=False
        )
        assert choice["message"]["content"] is None
        assert actor.form == "bare" or choice["message"]["reasoning"].startswith("I would rather")
        assert_calls_are_valid(choice, names)


def test_a_strict_tool_gets_valid_arguments_and_leaves_text_free(actor):
    actor.will_write("Hm", calls=(("weather", '{"town": 5}'),))
    choice = actor.chat(tools=STRICT_TOOLS, parallel_tool_calls=False, seed=1)
    assert_calls_are_valid(choice, {"weather"})
    actor.will_write("Hm", "No {need}.")
    assert actor.chat(tools=STRICT_TOOLS)["message"]["content"] == "No {need}."


def test_a_grammar_lets_a_sound_reply_through_unchanged(actor):
    for fields in (
        {"tools": STRICT_TOOLS},
        {"tool_choice": "required"},
        {"response_format": VERDICT_FORMAT},
    ):
        actor.will_write("Hm", calls=(PARIS,))
        assert calls_of(actor.chat(**{"tools": CHAT_TOOLS} | fields)) == [PARIS]
    answer = '{"note": "<tool_call>{\\"name\\": \\"clock\\"} <think>"}'
    actor.will_write("Hm", answer)
    choice = actor.chat(tools=CHAT_TOOLS, response_format={"type": "json_object"})
    assert (choice["message"]["content"], choice["finish_reason"]) == (answer, "stop")


@forms("tagged", "spelled")
def test_required_calls_may_be_several(actor):
    actor.will_write("Hm", calls=(PARIS, ("clock", "{}")))
    choice = actor.chat(tools=CHAT_TOOLS, tool_choice="required")
    assert calls_of(choice) == [PARIS, ("clock", "{}")]


def test_the_schema_binds_the_answer_and_not_the_reasoning(actor):
    actor.will_write("Free {text", '{"score": 9}')
    choice = actor.chat(response_format=VERDICT_FORMAT, seed=1, ignore_eos=True)
    jsonschema.validate(json.loads(choice["message"]["content"]), VERDICT)
    assert choice["finish_reason"] == "stop"
    assert actor.form == "bare" or choice["message"]["reasoning"] == "Free {text"


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": VERDICT_FORMAT},
        {"response_format": {"type": "json_object", "schema": VERDICT}},
        {"structured_outputs": {"json": VERDICT}},
        {"guided_json": json.dumps(VERDICT)},
        {"json_schema": VERDICT},
    ],
)
def test_a_completion_takes_a_schema_in_each_spelling(server, fields):
    [choice] = complete(server, prompt="a", max_tokens=200, seed=1, **fields)["choices"]
    jsonschema.validate(json.loads(choice["text"]), VERDICT)


@forms("harmony", "tagged")
def test_a_constraint_that_is_not_enforced_is_refused_by_name(actor):
    unique = tool("f", tags={"type": "array", "uniqueItems": True})
    tools = [{"type": "function", "function": unique}]
    answer = {"type": "json_schema", "json_schema": {"schema": unique["parameters"]}}
    for field, fields in [
        ("tools", {"tools": tools, "tool_choice": "required"}),
        ("response_format", {"tools": CHAT_TOOLS, "response_format": answer}),
    ]:
        error = refusal(actor.server, "/v1/chat/completions", {"messages": ASK} | fields).error
        assert error["param"] == field
        assert "uniqueItems" in error["message"]
    assert actor.chat(tools=tools, max_tokens=1)


@pytest.mark.parametrize("schema", [{"const": {"a": [10**25 + 1]}}, {"enum": [1, 2**64 - 1]}])
def test_a_constant_that_would_be_rounded_is_refused(server, schema):
    error = refusal(server, "/v1/completions", {"prompt": "a", "json_schema": schema}).error
    assert "64 bits" in error["message"]
