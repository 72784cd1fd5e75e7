"""The clients of the soak: good ones that know their replies, and bad ones."""

import asyncio
import json
import random
import socket
import struct
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from sluice_server import PATIENCE_S, Server

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter

CASE_COUNT = 48
TOKEN_IDS = range(256)
LONGEST_PAUSE_S = 2.0
LONGEST_STALL_S = 30.0
RECONNECT_CHANCE = 0.1
RESET_ON_CLOSE = struct.pack("ii", 1, 0)
# A stream that fills every buffer on its way if nobody reads it.
BULKY = {"prompt": [1], "max_tokens": 1000, "ignore_eos": True, "logprobs": 20, "stream": True}


@dataclass
class Case:
    body: dict[str, Any]
    reply: list[Any]


def post(body: bytes) -> bytes:
    head = b"POST /v1/completions HTTP/1.1\r\nHost: sluice\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def post_json(body: object) -> bytes:
    return post(json.dumps(body).encode())


def essence(chunks: list[Any]) -> list[Any]:
    """What a stream and the same reply unstreamed have in common."""
    parts = [choice for chunk in chunks for choice in chunk["choices"]]
    return [
        "".join(part["text"] for part in parts),
        [token for part in parts for token in part["token_ids"]],
        [logprob for part in parts for logprob in part["logprobs"]["token_logprobs"]],
        parts[-1]["finish_reason"],
    ]


def known_cases(server: Server, generator: random.Random) -> list[Case]:
    """Requests that share prefixes, with the reply that each gets alone."""
    prefixes = [generator.choices(TOKEN_IDS, k=length) for length in (1, 40, 100)]
    cases = []
    for seed in range(CASE_COUNT):
        ending = generator.choices(TOKEN_IDS, k=generator.randrange(20))
        body = {
            "prompt": generator.choice(prefixes) + ending,
            "max_tokens": generator.choice([1, 4, 16, 150]),
            "temperature": generator.choice([0, 1]),
            "seed": seed,
            "ignore_eos": seed % 4 > 0,
            "logprobs": 0,
            "return_token_ids": True,
        }
        cases.append(Case(body, essence([server.post("/v1/completions", body)])))
    return cases


async def read_reply(reader: Reader) -> list[Any]:
    """A stream's chunks, or a list of the one object of any other reply."""
    head = await reader.readuntil(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200 "):
        raise ValueError(head.partition(b"\r\n")[0].decode())
    if length := head.partition(b"Content-Length: ")[2]:
        return [json.loads(await reader.readexactly(int(length)))]
    data = b""
    while size := int(await reader.readline(), 16):
        data += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    *events, done = (event for event in data.split(b"\n\n")[:-1] if not event.startswith(b":"))
    if done != b"data: [DONE]":
        raise ValueError(f"a stream ended with {done!r}")
    return [json.loads(event.removeprefix(b"data: ")) for event in events]


@dataclass
class Crowd:
    port: int
    cases: list[Case]
    generator: random.Random
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    async def run(self, connections: int, seconds: float) -> None:
        """Good clients finish the request that they are in when the time is over."""
        end = time.monotonic() + seconds
        bad_count = connections // 3
        await asyncio.gather(
            *(self.misbehave(seconds) for _ in range(bad_count)),
            *(self.behave(end) for _ in range(connections - bad_count)),
        )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[Reader, Writer]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()

    async def behave(self, end: float) -> None:
        while time.monotonic() < end:
            try:
                async with self.connect() as (reader, writer):
                    await self.ask(reader, writer)
                    while time.monotonic() < end and self.generator.random() > RECONNECT_CHANCE:
                        await self.ask(reader, writer)
            except (OSError, EOFError, ValueError, LookupError) as fault:
                self.faults.append(f"a good request failed: {fault!r}")
                return

    async def ask(self, reader: Reader, writer: Writer) -> None:
        case = self.generator.choice(self.cases)
        writer.write(post_json(case.body | {"stream": self.generator.random() < 0.5}))
        async with asyncio.timeout(PATIENCE_S):
            if essence(await read_reply(reader)) != case.reply:
                raise ValueError(f"the reply differs for seed {case.body['seed']}")
        self.counts["good requests"] += 1

    async def misbehave(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    act = self.generator.choice([self.disconnect, self.stall, self.send_rubbish])
                    async with self.connect() as (reader, writer):
                        await self.pause(LONGEST_PAUSE_S)
                        with suppress(ConnectionError):
                            await act(reader, writer)

    async def pause(self, longest_s: float) -> None:
        await asyncio.sleep(self.generator.uniform(0, longest_s))

    def cut(self, data: bytes) -> bytes:
        return data[: self.generator.randrange(len(data))]

    async def disconnect(self, reader: Reader, writer: Writer) -> None:
        """Leaves while its request is being sent, waits or runs, with a FIN or a reset."""
        self.counts["disconnects"] += 1
        body = self.generator.choice(self.cases).body | {"max_tokens": 200, "n": 2}
        request = post_json(body | {"stream": self.generator.random() < 0.5})
        if self.generator.random() < 0.5:
            connection = writer.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        if self.generator.random() < 0.5:
            writer.write(self.generator.choice([request, self.cut(request)]))
            await self.pause(LONGEST_PAUSE_S)
        else:
            writer.write(post_json(body | {"stream": True}))
            await reader.readuntil(b"data: ")

    async def stall(self, _: Reader, writer: Writer) -> None:
        """Stops in the middle of a request, or reads nothing of the reply."""
        self.counts["stalls"] += 1
        assert isinstance(writer.transport, asyncio.Transport)
        writer.transport.pause_reading()
        request, large = post_json(BULKY), post_json(BULKY | {"user": "x" * 300_000})
        writer.write(self.generator.choice([request, self.cut(request), self.cut(large)]))
        await self.pause(LONGEST_STALL_S)

    async def send_rubbish(self, reader: Reader, writer: Writer) -> None:
        self.counts["rubbish"] += 1
        noise = self.generator.randbytes(self.generator.randrange(1, 2000))
        damaged = bytearray(post_json(self.generator.choice(self.cases).body))
        damaged[self.generator.randrange(len(damaged))] = noise[0]
        endless_head = b"GET /health HTTP/1.1\r\n" + b"Padding: x\r\n" * 2000
        deep, bad_field = post(b"[" * 5000), post_json({"prompt": [-1], "n": "many"})
        kinds = [noise, post(noise), bytes(damaged), endless_head, deep, bad_field]
        writer.write(self.generator.choice(kinds))
        await reader.read(1)
