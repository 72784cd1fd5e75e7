"""Starts a server on loopback and loads it with many connections, of which a third misbehave.

Exits with 1 if a good request fails or differs from its reply on an idle server, if a page or a
descriptor is left over, if memory grows, or if /health is slow.
"""

import argparse
import asyncio
import json
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path

from sluice_server import Server, serve
from soak_clients import Crowd, known_cases

ROOT = Path(__file__).parents[1]
TINY_LLAMA = ROOT / "tests/fixtures/tiny-llama"
# So little arithmetic that the load falls on the server, also under a sanitizer.
SMALLER = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
}
# A cache so small that sequences are preempted, and timeouts that stalled clients reach.
SERVER_OPTIONS = (
    "--device=cpu",
    "--load-format=dummy",
    "--threads=2",
    "--kv-cache-memory-bytes=384K",
    "--max-model-len=1024",
    "--head-timeout=15",
    "--body-timeout=15",
    "--stall-timeout=15",
)
IDLE_GAUGES = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")

PROBE_INTERVAL_S = 0.05
PATIENCE_S = 60.0
MAX_HEALTH_P99_MS = 50.0
MAX_MEMORY_GROWTH = 1.1


@dataclass
class Samples:
    health_ms: list[float] = field(default_factory=list)
    metrics_ms: list[float] = field(default_factory=list)
    resident_mib: list[float] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)


def time_get_ms(port: int, path: str) -> float:
    """On a new connection, as an orchestrator asks."""
    start = time.perf_counter()
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    connection.close()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}")
    return (time.perf_counter() - start) * 1000


def count_descriptors(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 2**20


def monitor(port: int, pid: int, seconds: float) -> Samples:
    """Runs in a process of its own, so that it does not time the crowd's event loop."""
    samples = Samples()
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(samples.health_ms) < 4:
        samples.health_ms.append(time_get_ms(port, "/health"))
        samples.metrics_ms.append(time_get_ms(port, "/metrics"))
        samples.resident_mib.append(resident_mib(pid))
        samples.descriptors.append(count_descriptors(pid))
        time.sleep(PROBE_INTERVAL_S)
    return samples


def find_leaks(server: Server, descriptors_before: int) -> list[str]:
    deadline = time.monotonic() + PATIENCE_S
    while True:
        extra = count_descriptors(server.process.pid) - descriptors_before
        metrics = server.metrics()
        leaks = [f"{name} stays at {metrics[name]}" for name in IDLE_GAUGES if metrics[name] != 0]
        if extra > 0:
            leaks.append(f"{extra} descriptors stay open")
        if not leaks or time.monotonic() > deadline:
            return leaks
        time.sleep(PROBE_INTERVAL_S)


def report_times(path: str, times_ms: list[float]) -> float:
    """Returns the 99th percentile."""
    p99 = statistics.quantiles(times_ms, n=100, method="inclusive")[-1]
    median, worst = statistics.median(times_ms), max(times_ms)
    print(f"{path}: median {median:.1f} ms, 99th percentile {p99:.1f} ms, worst {worst:.1f} ms")
    return p99


def report_measures(samples: Samples) -> list[str]:
    """Returns the bounds that were missed. The first quarter of the run is for warming up."""
    health_p99_ms = report_times("/health", samples.health_ms)
    report_times("/metrics", samples.metrics_ms)
    size = len(samples.resident_mib) // 4
    peaks = [max(samples.resident_mib[i * size : (i + 1) * size]) for i in range(4)]
    print("peak memory by quarter:", ", ".join(f"{peak:.1f}" for peak in peaks), "MiB")
    print(f"open descriptors: median {statistics.median(samples.descriptors):.0f}")
    misses = []
    if health_p99_ms >= MAX_HEALTH_P99_MS:
        misses.append(f"the 99th percentile of /health is not under {MAX_HEALTH_P99_MS} ms")
    if peaks[3] > peaks[1] * MAX_MEMORY_GROWTH:
        misses.append("memory grew from the second quarter to the last")
    return misses


def soak(server: Server, arguments: argparse.Namespace) -> list[str]:
    """Returns what went wrong."""
    pid = server.process.pid
    descriptors_before = count_descriptors(pid)
    generator = random.Random(arguments.seed)
    crowd = Crowd(server.port, known_cases(server, generator), generator)
    with ProcessPoolExecutor(1) as pool:
        samples = pool.submit(monitor, server.port, pid, arguments.seconds)
        asyncio.run(crowd.run(arguments.connections, arguments.seconds))
    leaks = find_leaks(server, descriptors_before)
    print(", ".join(f"{name}: {count}" for name, count in sorted(crowd.counts.items())))
    print(f"preemptions: {server.metrics()['num_preemptions_total']:.0f}")
    misses = report_measures(samples.result())
    return crowd.faults + leaks + ([] if arguments.no_bounds else misses)


def write_model(folder: Path) -> None:
    config = json.loads((TINY_LLAMA / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | SMALLER))
    shutil.copy(TINY_LLAMA / "tokenizer.json", folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/test/bin/sluice")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--connections", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--no-bounds", action="store_true", help="only report time and memory, as for a sanitizer"
    )
    arguments = parser.parse_args()
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder))
        with serve(arguments.binary, folder, *SERVER_OPTIONS) as server:
            faults = soak(server, arguments)
    print("\n".join([*faults[:20], f"FAILED: {len(faults)} faults"]) if faults else "passed")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
