"""What the end-to-end tests share: completions, and HTTP on a bare socket."""

import json
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import pytest
from sluice_server import PATIENCE_S, RequestError, Server

# The tiny model's special tokens, and one of its rows that the tokenizer lacks.
BEGIN, END, END_OF_TURN, PADDING_ROW = 304, 305, 306, 314
VOCAB_SIZE, CONTEXT = 315, 2048

# On the `endless_model`, this request never ends unless it is cancelled.
ENDLESS = {"prompt": [1], "max_tokens": 1_000_000, "ignore_eos": True}
# A stream that soon fills a socket's buffers.
BULKY = {"prompt": [1], "ignore_eos": True, "logprobs": 20, "seed": 1, "stream": True}


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes = b""

    def json(self) -> Any:
        return json.loads(self.body)

    def events(self) -> list[Any]:
        """A stream's chunks, without comments and the [DONE] that must end it."""
        *events, done, rest = self.body.decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        events = [event for event in events if event != ": keep-alive"]
        assert all(event.startswith("data: ") for event in events)
        return [json.loads(event.removeprefix("data: ")) for event in events]


def http(method: str, path: str, body: object = None, *headers: str, version: str = "1.1") -> bytes:
    lines = [f"{method} {path} HTTP/{version}", "Host: sluice", *headers]
    data = b"" if body is None else json.dumps(body).encode()
    if data:
        lines.append(f"Content-Length: {len(data)}")
    return "\r\n".join([*lines, "", ""]).encode() + data


def completion_request(body: object, *headers: str) -> bytes:
    return http("POST", "/v1/completions", body, *headers)


class Connection:
    """Has a small receive buffer, so that the server soon feels a client that does not read."""

    def __init__(self, server: Server, data: bytes = b"") -> None:
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(("127.0.0.1", server.port))
        self.reader = self.socket.makefile("rb")
        self.send(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read_head(self) -> Response:
        response = Response(int(self.reader.readline().split()[1]), {})
        while line := self.reader.readline().rstrip():
            name, value = line.decode().split(": ", 1)
            response.headers[name.lower()] = value
        return response

    def read_chunks(self) -> Iterator[bytes]:
        while size := int(self.reader.readline(), 16):
            chunk = self.reader.read(size)
            assert self.reader.readline() == b"\r\n"
            yield chunk
        assert self.reader.readline() == b"\r\n"

    def read_body(self, response: Response) -> Response:
        if response.headers.get("transfer-encoding") == "chunked":
            response.body = b"".join(self.read_chunks())
        else:
            response.body = self.reader.read(int(response.headers.get("content-length", -1)))
        return response

    def read(self) -> Response:
        return self.read_body(self.read_head())

    def reaches_its_end(self) -> bool:
        return self.reader.read(1) == b""


def exchange(server: Server, request: bytes) -> Response:
    with Connection(server, request) as connection:
        return connection.read()


def complete(server: Server, **fields: object) -> Any:
    return server.post("/v1/completions", fields)


def stream(server: Server, **fields: object) -> list[Any]:
    return exchange(server, completion_request(fields | {"stream": True})).events()


def refusal(server: Server, path: str, body: object) -> RequestError:
    with pytest.raises(RequestError) as caught:
        server.post(path, body)
    return caught.value


def join_chunks(chunks: list[Any]) -> list[Any]:
    """The choices of a stream, as the unstreamed reply would have them."""
    choices: dict[int, Any] = {}
    for delta in (choice for chunk in chunks for choice in chunk["choices"]):
        choice = choices.setdefault(delta["index"], delta)
        if choice is delta:
            continue
        assert choice["finish_reason"] is None
        choice["text"] += delta["text"]
        choice.get("token_ids", []).extend(delta.get("token_ids", []))
        for name, column in (delta["logprobs"] or {}).items():
            choice["logprobs"][name] += column
        choice.update(finish_reason=delta["finish_reason"], stop_reason=delta["stop_reason"])
    return [choices[index] for index in sorted(choices)]
