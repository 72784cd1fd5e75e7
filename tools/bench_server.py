"""Times a sluice server through HTTP on loopback, with random token ids as prompts.

    python3 tools/bench_server.py MODEL LOAD...

A load is CLIENTSxPROMPT+REPLY, or CLIENTSxSHARED+PROMPT+REPLY where all prompts open with the same
SHARED tokens. Each client streams one request, and all start at once. It needs only Python.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import time
from pathlib import Path

from sluice_server import serve

TOKEN_IDS = range(256)  # that every vocabulary has
EVENT = b"data: {"


async def stream(port: int, prompt: list[int], reply_tokens: int) -> float:
    """Returns the seconds to the first token."""
    request = {"prompt": prompt, "max_tokens": reply_tokens, "ignore_eos": True, "stream": True}
    body = json.dumps(request | {"temperature": 1}).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    start = time.monotonic()
    writer.write(b"POST /v1/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    await reader.readuntil(EVENT)
    first_token_s = time.monotonic() - start
    rest = await reader.read()
    writer.close()
    if 1 + rest.count(EVENT) != reply_tokens or b'"error"' in rest:
        sys.exit(f"a stream failed: {rest[-300:]!r}")
    return first_token_s


async def run_load(port: int, load: str) -> None:
    clients, lengths = load.split("x")
    *shared, own_tokens, reply_tokens = map(int, lengths.split("+"))
    opening = random.choices(TOKEN_IDS, k=sum(shared))
    prompts = [opening + random.choices(TOKEN_IDS, k=own_tokens) for _ in range(int(clients))]
    start = time.monotonic()
    waits = await asyncio.gather(*(stream(port, prompt, reply_tokens) for prompt in prompts))
    rate = len(prompts) * reply_tokens / (time.monotonic() - start)
    print(f"{load:<20}{rate:9.1f} tokens/s, first in {statistics.median(waits) * 1e3:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a Hugging Face name")
    parser.add_argument("loads", nargs="+")
    parser.add_argument("--load-format", default="dummy", help="auto reads the weights")
    parser.add_argument("--binary", type=Path, default=Path("build/test/bin/sluice"))
    arguments = parser.parse_args()
    start = time.monotonic()
    with serve(arguments.binary, arguments.model, "--load-format", arguments.load_format) as server:
        server.post("/v1/completions", {"prompt": [0], "max_tokens": 1})
        print(f"{arguments.model}: launch to first token in {time.monotonic() - start:.2f} s")
        for load in arguments.loads:
            asyncio.run(run_load(server.port, load))


if __name__ == "__main__":
    main()
