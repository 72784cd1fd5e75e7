"""The official SDKs complete a tool loop, plainly and through their helpers."""

import anthropic
import openai
import pydantic
import pytest
from chat_models import CHAT_TOOLS, MESSAGES_TOOLS, PARIS, RESPONSES_TOOLS, act

ASK = {"role": "user", "content": "Weather in Paris?"}


class Place(pydantic.BaseModel):
    city: str


class Forecast(pydantic.BaseModel):
    degrees: int = pydantic.Field(ge=-50, le=50)


@pytest.fixture
def client(actor):
    with openai.OpenAI(
        base_url=f"{actor.server.url}/v1",
        api_key="unused",
        max_retries=0,
        _strict_response_validation=True,
    ) as opened:
        yield opened


def anthropic_client(actor, key="unused"):
    return anthropic.Anthropic(
        base_url=actor.server.url, api_key=key, max_retries=0, _strict_response_validation=True
    )


def streamed(open_stream, final):
    def create(**fields):
        with open_stream(**fields) as stream:
            assert len(list(stream)) > 1
            return getattr(stream, final)()

    return create


@pytest.mark.parametrize("way", ["create", "stream"])
def test_a_chat_completes_a_tool_loop(actor, client, way):
    completions = client.chat.completions
    create = completions.create
    if way == "stream":
        create = streamed(completions.stream, "get_final_completion")
    actor.will_write("I need the weather.", calls=(PARIS,))
    message = create(model="tiny", messages=[ASK], tools=CHAT_TOOLS).choices[0].message
    [call] = message.tool_calls
    assert (call.function.name, call.function.arguments) == PARIS
    actor.will_write("Now I know.", "It is sunny.")
    history = [ASK, message, {"role": "tool", "tool_call_id": call.id, "content": "sunny"}]
    [choice] = create(model="tiny", messages=history, tools=CHAT_TOOLS).choices
    assert (choice.message.content, choice.finish_reason) == ("It is sunny.", "stop")


def test_the_chat_parse_helper_gives_typed_arguments_and_answers(actor, client):
    tools = [openai.pydantic_function_tool(Place, name="weather")]
    fields = {"model": "tiny", "tools": tools, "response_format": Forecast}
    actor.will_write("Hm", calls=(PARIS,))
    message = client.chat.completions.parse(messages=[ASK], **fields).choices[0].message
    [call] = message.tool_calls
    assert call.function.parsed_arguments == Place(city="Paris")
    actor.will_write("Hm", '{"degrees": 21}')
    history = [ASK, message, {"role": "tool", "tool_call_id": call.id, "content": "21"}]
    answer = client.chat.completions.parse(messages=history, **fields).choices[0].message
    assert answer.parsed == Forecast(degrees=21)


@pytest.mark.parametrize("way", ["parse", "stream"])
def test_responses_complete_a_tool_loop(actor, client, way):
    create = client.responses.parse
    if way == "stream":
        create = streamed(client.responses.stream, "get_final_response")
    fields = {"model": "tiny", "tools": RESPONSES_TOOLS, "text_format": Forecast}
    actor.will_write("I need the weather.", calls=(PARIS,))
    output = create(input=[ASK], **fields).output
    assert (output[-1].type, output[-1].name, output[-1].arguments) == ("function_call", *PARIS)
    actor.will_write("Now I know.", '{"degrees": 21}')
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": "21"}
    assert create(input=[ASK, *output, result], **fields).output_parsed == Forecast(degrees=21)


@pytest.mark.parametrize("way", ["create", "stream"])
def test_messages_complete_a_tool_loop(actor, way):
    with anthropic_client(actor) as client:
        create = client.messages.create
        if way == "stream":
            create = streamed(client.messages.stream, "get_final_message")
        fields = {"model": "tiny", "tools": MESSAGES_TOOLS, "system": "Be brief."}
        actor.will_write("I need the weather.", calls=(PARIS,))
        first = create(messages=[ASK], max_tokens=500, **fields)
        use = first.content[-1]
        assert (first.stop_reason, use.name, use.input) == (
            "tool_use",
            "weather",
            {"city": "Paris"},
        )
        actor.will_write("Now I know.", "It is sunny.")
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "sunny"}
        history = [ASK, {"role": "assistant", "content": first.content}]
        history.append({"role": "user", "content": [result]})
        last = create(messages=history, max_tokens=500, **fields)
        assert (last.stop_reason, last.content[-1].text) == ("end_turn", "It is sunny.")
        counted = client.messages.count_tokens(messages=history, **fields).input_tokens
        assert counted == last.usage.input_tokens + last.usage.cache_read_input_tokens
        assert last.usage.cache_read_input_tokens > 0


def test_anthropics_sdk_sends_a_key_and_understands_errors(binary, tmp_path):
    fields = {"model": "tiny", "messages": [ASK], "max_tokens": 1}
    with act(binary, "bare", tmp_path, "--api-key=secret") as actor:
        with anthropic_client(actor, "wrong") as client:
            with pytest.raises(anthropic.AuthenticationError) as caught:
                client.messages.create(**fields)
            assert caught.value.body["error"]["type"] == "authentication_error"
        with anthropic_client(actor, "secret") as client:
            assert client.messages.create(**fields).usage.output_tokens == 1
            with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
                client.messages.create(**fields | {"system": "x" * 17_000})
            with pytest.raises(anthropic.BadRequestError, match=r"limit: \d+ \+ 16384 > 16384"):
                client.messages.create(**fields | {"max_tokens": 16384})
