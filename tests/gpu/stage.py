"""What a stage of the GPU check is given, and what it yields."""

import json
import math
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sluice_server import Server, serve

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
SHAPES = ROOT / "tests/bench/shapes"


@dataclass(frozen=True)
class Failure:
    name: str
    reason: str


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    is_detail: bool = False  # saved, but left out of the table

    def __post_init__(self) -> None:
        if not 0 < self.value < math.inf:
            raise ValueError(f"{self.name} is {self.value} {self.unit}")

    def verdict(self) -> str:
        if self.at_least is not None:
            return f"{'meets' if self.value >= self.at_least else 'MISSES'} >= {self.at_least:g}"
        if self.at_most is not None:
            return f"{'meets' if self.value <= self.at_most else 'MISSES'} <= {self.at_most:g}"
        return ""


Findings = Iterator[Failure | Figure]


@dataclass(frozen=True)
class Host:
    programs: Path
    scratch: Path  # the stage's own folder, removed when it ends
    is_rehearsal: bool

    @property
    def device(self) -> str:
        return "cpu" if self.is_rehearsal else "cuda"

    def run(self, program: str, *arguments: object) -> None:
        subprocess.run([self.programs / program, *map(str, arguments)], cwd=ROOT, check=True)

    def serve(self, model: Path, *options: str) -> AbstractContextManager[Server]:
        return serve(self.programs / "sluice", model, "--device", self.device, *options)

    def write_config(self, name: str, config: Mapping[str, object]) -> Path:
        """Returns a new folder that holds it."""
        folder = self.scratch / name
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def write_checkpoint(self, config_folder: Path) -> Path:
        """Returns a new folder with seeded weights and a tokenizer."""
        folder = self.scratch / f"{config_folder.name}-weights"
        tool = ROOT / "tools/make_checkpoint.py"
        subprocess.run([sys.executable, tool, config_folder, folder, "--tokenizer"], check=True)
        return folder


def attempt(name: str, part: Callable[..., Findings | None], *arguments: object) -> Findings:
    """The findings of part(*arguments), and a failure in place of whatever it raises."""
    try:
        yield from part(*arguments) or ()
    except subprocess.CalledProcessError as error:
        yield Failure(name, f"exited with {error.returncode}")
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        yield Failure(name, f"{type(error).__name__}: {error}")
