"""Times sluice's CUDA attention beside PyTorch's, on the same GPU in one run.

    python tools/bench_torch_attention.py build/test/bin/attention_bench [CASE...]

Cases are those of tests/bench/attention_bench.c; the default is a serving mix. PyTorch gets the
easier job: dense keys instead of pages, a window's keys alone, no sinks, and a CUDA graph. But it
has no way to share a prefix, and takes a ragged batch as one call for each length.
"""

import argparse
import math
import re
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

DECODE_BATCHES = [
    *["1x1024", "1x131072", "8x20480", "64x2048", "256x1024", "1x131072+31x4096"],
    "64x8448,shared=8192",
    *[f"{count}x4000,window=128" for count in (1, 64, 256)],
]
DEFAULT_CASES = [
    *[f"64/8x64:{batch},sinks" for batch in DECODE_BATCHES],
    *[f"32/8x128:{batch}" for batch in DECODE_BATCHES],
    *[
        f"{heads}:{batch}"
        for heads in ("64/8x64", "32/8x128", "16/8x256")
        for batch in ("4p4096", "1p16384")
    ],
]
ROUTES = {"FA2": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
ROUNDS = 5
ROUND_US = 20_000
ROTATED_BYTES = 512 << 20
MOST_COPIES = 512
COPIED_ELEMENTS = 1 << 30
MATRIX_SIDE = 8192


@dataclass
class Group:
    """Sequences of one length, as [copy, sequence, head, position, element] arrays."""

    queries: torch.Tensor
    keys: torch.Tensor
    values: torch.Tensor

    def attend(self, call: int) -> None:
        copy = call % len(self.keys)
        torch.nn.functional.scaled_dot_product_attention(
            self.queries[0],
            self.keys[copy],
            self.values[copy],
            is_causal=self.queries.size(3) > 1,
            enable_gqa=True,
        )


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def make_groups(case: str) -> list[Group]:
    shape, batch = case.split(":")
    heads, kv_heads, head_size = map(int, re.split("[/x]", shape))
    window = re.search(r"window=(\d+)", batch)
    groups = []
    for count, kind, length in re.findall(r"(\d+)([xp])(\d+)", batch):
        if window and kind == "p":
            raise SystemExit(f"{case}: PyTorch has no baseline here for a windowed prefill")
        keys = min(int(length), int(window[1])) if window else int(length)
        kv_shape = (int(count), kv_heads, keys, head_size)
        copies = min(math.ceil(ROTATED_BYTES / (4 * math.prod(kv_shape))), MOST_COPIES)
        queries = noise(1, int(count), heads, keys if kind == "p" else 1, head_size)
        groups.append(Group(queries, noise(copies, *kv_shape), noise(copies, *kv_shape)))
    return groups


def elapsed_us(work: Callable[[], object], repeats: int) -> float:
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / repeats


def median_us(work: Callable[[], object]) -> float:
    work()
    repeats = math.ceil(ROUND_US / elapsed_us(work, 1))
    return statistics.median(elapsed_us(work, repeats) for _ in range(ROUNDS))


def route_us(groups: list[Group], route: SDPBackend) -> float:
    """Infinite if the route does not take the shape."""
    calls = max(len(group.keys) for group in groups)
    graph = torch.cuda.CUDAGraph()
    with sdpa_kernel(route):
        try:
            for group in groups:
                group.attend(0)
        except RuntimeError:
            return math.inf
        with torch.cuda.graph(graph):
            for call in range(calls):
                for group in groups:
                    group.attend(call)
    return median_us(graph.replay) / calls


@dataclass
class Ceilings:
    card: str
    copy_gb_per_s: float
    tflops: float  # of a bf16 matrix product


def measure_ceilings() -> Ceilings:
    source, side = noise(COPIED_ELEMENTS), MATRIX_SIDE
    target, matrix = torch.empty_like(source), noise(side, side)
    return Ceilings(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}",
        2 * source.nbytes / median_us(lambda: target.copy_(source)) / 1e3,
        2 * side**3 / median_us(lambda: matrix @ matrix) / 1e6,
    )


@dataclass
class Timing:
    case: str
    is_decode: bool
    own_row: str  # attention_bench's
    own_us: float
    kv_bytes: float
    percent_of_copy: float
    routes_us: dict[str, float]

    def gain(self, route: str | None = None) -> float:
        """Over `route`, or over the best one."""
        return (self.routes_us[route] if route else min(self.routes_us.values())) / self.own_us

    def row(self) -> str:
        times = " ".join(f"{time:10.2f}" for time in self.routes_us.values())
        return f"{self.own_row} {times} {self.gain('FA2'):7.2f}x {self.gain():7.2f}x"


def time_case(attention_bench: str, case: str) -> Timing:
    """Both sides in turn, so that neither meets a card that a long run has pushed to its limit."""
    row = subprocess.check_output([attention_bench, "cuda", case], text=True).splitlines()[-1]
    own_us, gb_per_s, percent = (float(word.rstrip("%")) for word in row.split()[1:4])
    groups = make_groups(case)
    is_decode = all(group.queries.size(3) == 1 for group in groups)
    routes_us = {name: route_us(groups, route) for name, route in ROUTES.items()}
    return Timing(case, is_decode, row, own_us, gb_per_s * own_us * 1e3, percent, routes_us)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("attention_bench", help="the benchmark program")
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES)
    arguments = parser.parse_args()

    ceilings = measure_ceilings()
    print(
        f"{ceilings.card}: copy {ceilings.copy_gb_per_s:.0f} GB/s, "
        f"bf16 matrix product {ceilings.tflops:.0f} TFLOP/s"
    )
    own_heading = f"{'case':<42} {'us':>10} {'GB/s':>8} {'of copy':>8} {'TFLOP/s':>8}"
    print(own_heading, *(f"{name + ' us':>10}" for name in ROUTES), "  vs FA2  vs best")
    decode_gains = []
    for case in arguments.cases:
        timing = time_case(arguments.attention_bench, case)
        print(timing.row(), flush=True)
        if timing.is_decode:
            decode_gains.append(timing.gain())
    if decode_gains:
        print(f"decode vs best, geometric mean: {statistics.geometric_mean(decode_gains):.2f}x")


if __name__ == "__main__":
    main()
