"""How tools/race.py starts each server, with the flags that suit a row."""

import argparse
import http.client
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from race_rows import Row
from sluice_server import environment, wait_until

SERVED_NAME = "model"
HOST = "127.0.0.1"
CONTEXT_UNIT = 256  # llama.cpp pads a slot's context to this
LOG_TAIL_BYTES = 1000
HEALTH_POLL_S = 0.2

# No prompt of a row comes twice, so copying slots to a prompt cache would only cost time. With a
# cache for each slot, llama.cpp's attention does not walk the other slots' keys.
LLAMA_FLAGS = {
    "llama.cpp": "--flash-attn on --cache-ram 0 --ctx-checkpoints 0 --no-kv-unified",
    "ik_llama.cpp": "--flash-attn on --cache-ram 0 --ctx-checkpoints 0 --run-time-repack",
}
# Each slot computes a shared prefix for itself, once, so queueing for a few beats having many.
SLOTS_FOR_A_SHARED_PREFIX = 4


class RaceError(Exception):
    pass


@dataclass
class Setup:
    row: Row
    models: Path
    threads: int

    @property
    def checkpoint(self) -> Path:
        return self.models / self.row.model

    @property
    def gguf(self) -> Path:
        return self.models / f"{self.row.model}-{self.row.weights}.gguf"

    @property
    def context(self) -> int:
        """For one request, with room to spare: llama.cpp ends a reply just short of its context."""
        return (self.row.context + 8) // CONTEXT_UNIT * CONTEXT_UNIT + CONTEXT_UNIT


def sluice_command(binary: Path, setup: Setup, port: int) -> list[object]:
    command = [binary, "serve", setup.checkpoint, "--device", "cpu", "--threads", setup.threads]
    command += ["--port", port, "--served-model-name", SERVED_NAME]
    return command + (["--quantization", "int8"] if setup.row.weights == "q8_0" else [])


def llama_command(binary: str, flags: list[str], setup: Setup, port: int) -> list[object]:
    row = setup.row
    slots = min(row.clients, SLOTS_FOR_A_SHARED_PREFIX) if row.shared else row.clients
    command = [binary, "--model", setup.gguf, "--host", HOST, "--port", port]
    command += ["--threads", setup.threads, "--threads-http", row.clients + 2]
    return [*command, "--parallel", slots, "--ctx-size", setup.context * slots, *flags]


def other_command(template: str, setup: Setup, port: int) -> list[object]:
    values = {"checkpoint": setup.checkpoint, "gguf": setup.gguf, "weights": setup.row.weights}
    values |= {"clients": setup.row.clients, "context": setup.context}
    values |= {"threads": setup.threads, "port": port}
    try:
        return [word.format_map(values) for word in shlex.split(template)]
    except (KeyError, ValueError) as error:
        raise RaceError(f"a command may hold only {{{'}, {'.join(values)}}}: {error}") from None


def free_port() -> int:
    with socket.create_server((HOST, 0)) as finder:
        return int(finder.getsockname()[1])


def is_healthy(port: int) -> bool:
    time.sleep(HEALTH_POLL_S)  # so that asking takes no CPU from the loading
    with suppress(OSError), closing(http.client.HTTPConnection(HOST, port, timeout=10)) as server:
        server.request("GET", "/health")
        return server.getresponse().status == http.HTTPStatus.OK
    return False


@contextmanager
def started(command: list[str], port: int) -> Iterator[None]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=environment(), process_group=0
        ) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or is_healthy(port))
            if server.returncode is not None:
                log.seek(max(log.tell() - LOG_TAIL_BYTES, 0))
                tail = log.read().decode(errors="replace")
                raise RaceError(f"exited with {server.returncode}: {tail}")
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # with any workers, and with no draining


@dataclass
class Entrant:
    name: str
    source: str | Callable[[Setup, int], list[object]]  # a URL, or a command for a port

    @contextmanager
    def running(self, setup: Setup) -> Iterator[tuple[str, str]]:
        """Yields the server's URL, and how it was started."""
        if isinstance(self.source, str):
            yield self.source, self.source
            return
        port = free_port()
        command = [str(word) for word in self.source(setup, port)]
        with started(command, port):
            yield f"http://{HOST}:{port}", shlex.join(command)


def llama_entrant(name: str, given: str) -> Entrant:
    binary, *own_flags = shlex.split(given)
    flags = [*LLAMA_FLAGS[name].split(), *own_flags]
    return Entrant(" ".join([name, *own_flags]), partial(llama_command, binary, flags))


def entrants_from(arguments: argparse.Namespace) -> list[Entrant]:
    entrants = [Entrant("sluice", partial(sluice_command, arguments.binary))]
    entrants += [llama_entrant("llama.cpp", given) for given in arguments.llama]
    entrants += [llama_entrant("ik_llama.cpp", given) for given in arguments.ik]
    for peer in arguments.peer:
        name, _, source = peer.partition("=")
        if not source:
            raise RaceError(f"--peer {peer} is not NAME=COMMAND or NAME=URL")
        is_url = source.startswith("http://")
        entrants.append(Entrant(name, source if is_url else partial(other_command, source)))
    names = [entrant.name for entrant in entrants]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise RaceError(f"more than one server is named {min(repeated)}")
    if not set(arguments.only or []) <= set(names):
        raise RaceError(f"--only takes some of: {' '.join(names)}")
    return [e for e in entrants if arguments.only is None or e.name in arguments.only]
