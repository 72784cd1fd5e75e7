"""An OpenAI-compatible server whose replies a test scripts, byte by byte and pause by pause."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

DONE = b"data: [DONE]\n\n"
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(value):
    return b"data: %s\n\n" % json.dumps(value).encode()


def text(piece, finish_reason=None):
    return event({"choices": [{"text": piece, "finish_reason": finish_reason}]})


def delta(finish_reason=None, **members):
    return event({"choices": [{"delta": members, "finish_reason": finish_reason}]})


def usage(prompt_tokens, completion_tokens, cached_tokens=0):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    details = {"prompt_tokens_details": {"cached_tokens": cached_tokens}}
    return event({"choices": [], "usage": counts | details})


def whole(status, value):
    body = json.dumps(value).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


@dataclass
class Call:
    number: int  # in the order of arrival
    line: str
    headers: dict
    body: dict
    writer: asyncio.StreamWriter

    async def stream(self, *steps, ends=True):
        """Each step is bytes to send, seconds to pause, or something to await."""
        self.writer.write(STREAM_HEAD)
        for step in steps:
            if isinstance(step, bytes):
                self.writer.write(b"%x\r\n%s\r\n" % (len(step), step))
            else:
                await (asyncio.sleep(step) if isinstance(step, float) else step)
        if ends:
            self.writer.write(b"0\r\n\r\n")


async def one_token(call):
    await call.stream(text("a", "length"), usage(1, 1), DONE)


@dataclass
class Mock:
    script: object
    url: str = ""
    calls: list = field(default_factory=list)
    connection_count: int = 0

    async def serve_connection(self, reader, writer):
        self.connection_count += 1
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                while not writer.is_closing():
                    await self.serve_request(reader, writer)
        finally:
            writer.close()

    async def serve_request(self, reader, writer):
        line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(field.split(": ", 1) for field in fields)
        if line.startswith(("GET /v1/models ", "GET /health ")):
            writer.write(whole(200, {"data": [{"id": "first"}, {"id": "second"}]}))
            return
        body = json.loads(
            await reader.readexactly(
                int(headers.get("Content-Length") or headers["content-length"])
            )
        )
        self.calls.append(Call(len(self.calls), line, headers, body, writer))
        await self.script(self.calls[-1])


@contextmanager
def mock_llm(script=one_token):
    """Yields a Mock on a free loopback port, which answers each POST with `await script(call)`."""
    mock, is_ready, stop = Mock(script), threading.Event(), threading.Event()

    async def run():
        server = await asyncio.start_server(mock.serve_connection, "127.0.0.1", 0, backlog=8192)
        mock.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        is_ready.set()
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    is_ready.wait()
    try:
        yield mock
    finally:
        stop.set()
        thread.join()
