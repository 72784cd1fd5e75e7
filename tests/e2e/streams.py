"""Rebuilds each dialect's unstreamed reply from its stream, and checks the order of the events."""

import json
from typing import Any

from clients import Response, exchange, http
from sluice_server import Server


def open_stream(server: Server, path: str, body: dict) -> Response:
    response = exchange(server, http("POST", path, body | {"stream": True}))
    assert response.status == 200, response.body
    return response


def named_events(response: Response) -> list[Any]:
    *blocks, rest = response.body.decode().split("\n\n")
    assert rest == ""
    events = []
    for block in blocks:
        if block != ": keep-alive":
            name, data = block.split("\n")
            events.append(json.loads(data.removeprefix("data: ")))
            assert name == f"event: {events[-1]['type']}"
    return events


def without_ids(value: Any) -> Any:
    """Also without what depends on the time, or on what the cache holds."""
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    varying = ("id", "call_id", "created", "created_at", "cached_tokens")
    kept = {key: without_ids(item) for key, item in value.items() if key not in varying}
    if "cache_read_input_tokens" in kept:
        kept["input_tokens"] += kept.pop("cache_read_input_tokens")
    return kept


def add_call_delta(calls: list[Any], delta: dict) -> None:
    index = delta.pop("index")
    if index == len(calls):
        assert delta["id"]
        assert delta["type"] == "function"
        assert delta["function"]["name"]
        calls.append(delta)
    else:
        assert (index, list(delta)) == (len(calls) - 1, ["function"])
        assert list(delta["function"]) == ["arguments"]
        calls[index]["function"]["arguments"] += delta["function"]["arguments"]


def add_choice_delta(choices: list[Any], chunk: dict) -> None:
    delta = chunk.pop("delta")
    if chunk["index"] == len(choices):
        choices.append(chunk | {"message": {"role": delta.pop("role"), "content": None}})
    else:
        choice = choices[chunk["index"]]
        assert choice["finish_reason"] is None
        assert "role" not in delta
        choice.update(finish_reason=chunk["finish_reason"], stop_reason=chunk["stop_reason"])
        if chunk["logprobs"]:
            choice["logprobs"]["content"] += chunk["logprobs"]["content"]
    message = choices[chunk["index"]]["message"]
    for call in delta.pop("tool_calls", []):
        add_call_delta(message.setdefault("tool_calls", []), call)
    for key, text in delta.items():
        message[key] = (message.get(key) or "") + text


def join_chat(server: Server, body: dict) -> Any:
    body = body | {"stream_options": {"include_usage": True}}
    *chunks, last = open_stream(server, "/v1/chat/completions", body).events()
    assert last["choices"] == []
    choices: list[Any] = []
    for chunk in chunks:
        assert (chunk["id"], chunk["object"]) == (last["id"], "chat.completion.chunk")
        assert chunk["usage"] is None
        add_choice_delta(choices, *chunk["choices"])
    return last | {"object": "chat.completion", "choices": choices}


def add_response_event(items: list[Any], event: dict) -> None:
    kind = event["type"].removeprefix("response.")
    if kind == "output_item.added":
        items.append(event["item"])
    item = items[-1]
    assert event["output_index"] == len(items) - 1
    assert event.get("item_id", item["id"]) == item["id"]
    if kind == "content_part.added":
        item["content"].append(event["part"])
    holder = item["content"][event["content_index"]] if "content_index" in event else item
    key = next((key for key in ("text", "arguments", "input") if key in holder), None)
    if kind.endswith(".delta"):
        holder[key] += event["delta"]
        holder.get("logprobs", []).extend(event.get("logprobs", []))
    elif kind == "output_item.done":
        item["status"] = event["item"]["status"]
        assert item == event["item"]
    elif kind == "content_part.done":
        assert holder == event["part"]
    elif kind.endswith(".done"):
        assert holder[key] == event[key]


def join_responses(server: Server, body: dict) -> Any:
    events = named_events(open_stream(server, "/v1/responses", body))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    created, in_progress, *rest, last = events
    assert (created["type"], in_progress["type"]) == ("response.created", "response.in_progress")
    items: list[Any] = []
    for event in rest:
        add_response_event(items, event)
    assert last["type"] == f"response.{last['response']['status']}"
    assert last["response"]["output"] == items
    return last["response"]


def join_messages(server: Server, body: dict) -> Any:
    start, *rest, ending, stop = named_events(open_stream(server, "/v1/messages", body))
    assert [event["type"] for event in (start, ending, stop)] == [
        f"message_{name}" for name in ("start", "delta", "stop")
    ]
    blocks, block, partial = start["message"]["content"], None, ""
    for event in (event for event in rest if event["type"] != "ping"):
        assert event["index"] == len(blocks)
        if event["type"] == "content_block_start":
            assert block is None
            block, partial = event["content_block"], ""
        elif event["type"] == "content_block_stop":
            blocks.append(block | ({"input": json.loads(partial)} if partial else {}))
            block = None
        elif block["type"] == "tool_use":
            partial += event["delta"]["partial_json"]
        elif event["delta"]["type"] == "signature_delta":
            block["signature"] = event["delta"]["signature"]
        else:
            assert event["delta"]["type"] == f"{block['type']}_delta"
            block[block["type"]] += event["delta"][block["type"]]
    assert block is None
    return start["message"] | ending["delta"] | {"usage": ending["usage"]}
