"""Runs a sluice binary on a free loopback port, for tests and tools.

with serve(Path("build/test/bin/sluice"), "tests/fixtures/tiny-llama") as server:
    reply = server.post("/v1/completions", {"prompt": "Hello"})
"""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_S = 600.0
POLL_S = 0.01

# Loopback needs no proxy, whatever the environment says.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ServerError(Exception):
    """The server did not start, or did not stop cleanly. The message holds its log."""


class RequestError(Exception):
    """The server refused a request. `error` is the reply's error object."""

    def __init__(self, status: int, error: dict[str, Any]) -> None:
        super().__init__(f"{status}: {error}")
        self.status = status
        self.error = error


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log_path: Path
    port: int = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            return re.search(pattern, self.log())

        wait_until(lambda: search() is not None or self.process.poll() is not None)
        match = search()
        if match is None:
            raise ServerError(f"exited with {self.process.returncode}:\n{self.log()}")
        return match

    def get(self, path: str) -> Any:
        return self._send(path, None)

    def metrics(self) -> dict[str, float]:
        """The samples of /metrics, without the prefix and the labels that all of them have."""
        with _OPENER.open(self.url + "/metrics", timeout=PATIENCE_S) as reply:
            page = re.sub(r'model_name=".*",engine="0",?', "", reply.read().decode())
        samples = re.findall(r"^vllm:(.+) (\S+)$", page, re.MULTILINE)
        return {name.removesuffix("{}"): float(value) for name, value in samples}

    def post(self, path: str, body: object) -> Any:
        """Sends `body` as JSON, or as it is if it is bytes, and returns the reply's JSON."""
        return self._send(path, body if isinstance(body, bytes) else json.dumps(body).encode())

    def _send(self, path: str, data: bytes | None) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            with _OPENER.open(request, timeout=PATIENCE_S) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise RequestError(refusal.code, json.load(refusal)["error"]) from None


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {PATIENCE_S} s")
        time.sleep(POLL_S)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment and `extra`, without the inherited variables that would act as options."""
    options = ("SLUICE_", "VLLM_API_KEY")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(options)}
    return kept | dict(extra or {})


@contextmanager
def serve(
    binary: Path,
    model: Path | str,
    *options: str,
    env: Mapping[str, str] | None = None,
    exit_status: int = 0,
) -> Iterator[Server]:
    """Yields the server once it is ready. Raises ServerError unless it ends with `exit_status`,
    which is how a sanitizer's report fails a test."""
    command = [str(binary), "serve", str(model), "--port", "0", *options]
    with tempfile.NamedTemporaryFile(prefix="sluice-", suffix=".log") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(env))
        server = Server(process, Path(log.name))
        try:
            server.port = int(server.wait_for_log(r"listening on http://\S+:(\d+)\n")[1])
            yield server
        finally:
            status = _stop(process)
            if status != exit_status:
                raise ServerError(f"exited with {status}:\n{server.log()}")


def _stop(process: subprocess.Popen[bytes]) -> int:
    process.terminate()
    try:
        return process.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
