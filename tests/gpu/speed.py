"""The stages that measure. Their targets are for one H100."""

import json
import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

from families import shrink
from sluice_server import Server
from stage import SHAPES, Failure, Figure, Findings, Host, attempt

H100_GB_PER_S = "3000"
LARGE_KV_BYTES = 256e6
STEP_CASES = [
    *["decode:1:128", "decode:1:1024", "decode:1:8000", "sample:1:128"],
    *["decode:4:1024", "decode:16:1024", "decode:64:1024", "decode:256:256"],
    *["prefill:1:512", "prefill:1:8000", "prefill:8:1024"],
]
REHEARSED_STEP_CASES = ["decode:1:8", "sample:1:8", "prefill:2:8"]
REHEARSAL_DIVISOR = 100


@dataclass(frozen=True)
class Load:
    clients: int
    input_tokens: int
    output_tokens: int
    least_tokens_per_s: float | None = None
    most_first_token_ms: float | None = None
    requests_per_client: int = 4  # so that the median request meets a server in its stride

    def shrunk(self) -> "Load":
        sizes = ("clients", "input_tokens", "output_tokens")
        return replace(self, **{n: -(-getattr(self, n) // REHEARSAL_DIVISOR) for n in sizes})


LOADS = {
    "gpt-oss-20b": [
        Load(1, 128, 512, least_tokens_per_s=500),
        Load(256, 1000, 1000, least_tokens_per_s=12000),
        Load(8, 20000, 2000, least_tokens_per_s=1100, most_first_token_ms=469),
    ],
    "llama-3.1-8b": [Load(1, 128, 512, least_tokens_per_s=165)],
    "gpt-oss-120b": [Load(1, 128, 256)],
}


def read_shape(name: str) -> dict[str, object]:
    if name == "gpt-oss-120b":
        return read_shape("gpt-oss-20b") | {"num_hidden_layers": 36, "num_local_experts": 128}
    return json.loads((SHAPES / name / "config.json").read_text())


def write_shape(host: Host, name: str) -> Path:
    config = read_shape(name)
    return host.write_config(name, shrink(config) if host.is_rehearsal else config)


def card(_: Host) -> Findings:
    from bench_torch_attention import measure_ceilings  # only some stages need PyTorch

    ceilings = measure_ceilings()
    yield Figure(f"copy, {ceilings.card}", ceilings.copy_gb_per_s, "GB/s")
    yield Figure("bf16 matrix product", ceilings.tflops, "TFLOP/s")


def mix(host: Host) -> Findings:
    from bench_torch_attention import DEFAULT_CASES, time_case

    timings = []

    def measure(case: str) -> Findings:
        timing = time_case(str(host.programs / "attention_bench"), case)
        print(timing.row())
        yield Figure(f"{case}, sluice", timing.own_us, "us", is_detail=True)
        yield Figure(f"{case}, against the best route", timing.gain(), "x", is_detail=True)
        timings.append(timing)

    for case in DEFAULT_CASES:
        yield from attempt(case, measure, case)
    if len(timings) < len(DEFAULT_CASES):
        return  # a mean of the rest would flatter
    decodes = [timing for timing in timings if timing.is_decode]
    prefills = [timing for timing in timings if not timing.is_decode]
    large = [t for t in decodes if t.kv_bytes >= LARGE_KV_BYTES and "shared" not in t.case]
    gains = [timing.gain() for timing in decodes]
    share = min(timing.percent_of_copy for timing in large)
    yield Figure("decode of 256 MB or more, lowest share of the copy", share, "%", at_least=90)
    mean = statistics.geometric_mean(gains)
    yield Figure("serving mix against PyTorch's best, geometric mean", mean, "x", at_least=2)
    yield Figure("serving mix against PyTorch's best, lowest", min(gains), "x", at_least=0.95)
    against_fa2 = min(timing.gain("FA2") for timing in prefills)
    yield Figure("prefill against FlashAttention-2, lowest", against_fa2, "x", at_least=1)
    yield Figure("prefill against PyTorch's best, lowest", min(t.gain() for t in prefills), "x")


def time_steps(host: Host, shape: str) -> Findings:
    cases = REHEARSED_STEP_CASES if host.is_rehearsal else STEP_CASES
    bandwidth = os.environ.get("GB_PER_S", H100_GB_PER_S)
    command = [host.programs / "step_bench", host.device, write_shape(host, shape), bandwidth]
    output = subprocess.check_output([*command, *cases], text=True)
    print(output, end="")
    rates = dict(re.findall(r"^(\S+) .* (\S+) tokens/s", output, re.MULTILINE))
    for case in cases:
        yield Figure(f"{shape} {case}", float(rates[case]), "tokens/s", is_detail=case != cases[0])


def steps(host: Host) -> Findings:
    for folder in sorted(SHAPES.iterdir()):
        yield from attempt(folder.name, time_steps, host, folder.name)


def send_load(host: Host, server: Server, model: Path, load: Load) -> Findings:
    saved = host.scratch / "load.json"
    options = {
        "base-url": server.url,
        "num-prompts": load.clients * load.requests_per_client,
        "max-concurrency": load.clients,
        "random-input-len": load.input_tokens,
        "random-output-len": load.output_tokens,
        "random-vocab-size": json.loads((model / "config.json").read_text())["vocab_size"],
        "temperature": 1,
        "result-filename": saved,
    }
    host.run("sluice", "bench", *(f"--{name}={value}" for name, value in options.items()))
    result = json.loads(saved.read_text())
    name = f"{model.name} {load.clients}x{load.input_tokens}+{load.output_tokens}"
    yield Figure(name, result["output_throughput"], "tokens/s", at_least=load.least_tokens_per_s)
    limit_ms = load.most_first_token_ms
    first_ms = result["median_ttft_ms"]
    yield Figure(f"{name}, first token", first_ms, "ms", at_most=limit_ms, is_detail=not limit_ms)


def load_model(host: Host, shape: str, its_loads: list[Load], *options: str) -> Findings:
    model = write_shape(host, shape)
    with host.serve(model, "--load-format=dummy", *options) as server:
        for load in its_loads:
            sized = load.shrunk() if host.is_rehearsal else load
            yield from attempt(shape, send_load, host, server, model, sized)


def loads(host: Host) -> Findings:
    for shape, its_loads in LOADS.items():
        yield from attempt(shape, load_model, host, shape, its_loads)


def fp8(host: Host) -> Findings:
    return load_model(host, "gpt-oss-20b", [Load(8, 20000, 2000)], "--kv-cache-dtype=fp8")


def start(host: Host) -> Findings:
    """The files are in the page cache because they have just been written."""
    model = host.write_checkpoint(write_shape(host, "llama-3.1-8b"))
    started = time.monotonic()
    with host.serve(model) as server:
        reply = server.post("/v1/completions", {"prompt": "Hello", "max_tokens": 1})
        seconds = time.monotonic() - started
        print(server.log())
    if reply["usage"]["completion_tokens"] != 1:
        yield Failure("start", "the reply has no token")
    yield Figure("llama-3.1-8b, from launch to the first token", seconds, "s", at_most=5)
