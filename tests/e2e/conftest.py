"""Fixtures for the tests that drive the built binary."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from bench_runs import Bench
from chat_models import FORMS, Actor, act
from sluice_server import Server, serve

pytest.register_assert_rewrite("clients", "streams")

ROOT = Path(__file__).parents[2]
TINY_LLAMA = ROOT / "tests/fixtures/tiny-llama"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--binary", default=ROOT / "build/test/bin/sluice", help="the sluice to test")
    parser.addoption("--model", default=TINY_LLAMA, help="the model for tests that can take any")


@pytest.fixture(scope="session")
def binary(request: pytest.FixtureRequest) -> Path:
    return Path(request.config.getoption("--binary")).resolve()


@pytest.fixture(scope="session")
def any_model(request: pytest.FixtureRequest) -> str:
    return str(request.config.getoption("--model"))


@pytest.fixture(scope="session")
def tiny_llama() -> Path:
    return TINY_LLAMA


@pytest.fixture(scope="session")
def server(binary: Path) -> Iterator[Server]:
    """The tiny model with default options, shared by the tests that leave it as they found it."""
    with serve(
        binary, TINY_LLAMA, "--device=cpu", "--served-model-name", "tiny", "alias"
    ) as running:
        yield running


@pytest.fixture
def bench(binary: Path, tmp_path: Path) -> Bench:
    return Bench(binary, tmp_path)


@pytest.fixture
def model_copy(tmp_path: Path) -> Path:
    """The tiny model in a folder that the test may change."""
    return Path(shutil.copytree(TINY_LLAMA, tmp_path / "model"))


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory: pytest.TempPathFactory) -> tuple[str, ...]:
    """Arguments for a model with no weights and no tokenizer, and a context that no test fills."""
    folder = tmp_path_factory.mktemp("endless")
    config = json.loads((TINY_LLAMA / "config.json").read_text())
    config |= {"max_position_embeddings": 2**20, "num_hidden_layers": 1, "num_key_value_heads": 1}
    config |= {"num_attention_heads": 1, "hidden_size": 32, "intermediate_size": 32}
    (folder / "config.json").write_text(json.dumps(config))
    on_one_core = ("--device=cpu", "--threads=1")
    return str(folder), "--load-format=dummy", "--kv-cache-memory-bytes=300M", *on_one_core


@pytest.fixture(scope="session")
def actors(
    binary: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[[str], Actor]]:
    """Gives the scripted server for a form of reply, and starts it when it is first asked for."""
    folder = tmp_path_factory.mktemp("actors")
    with ExitStack() as running:
        yield cache(lambda form: running.enter_context(act(binary, form, folder)))


@pytest.fixture(params=FORMS)
def actor(request: pytest.FixtureRequest, actors: Callable[[str], Actor]) -> Actor:
    """Runs a test for each form, or for those that it gives with `indirect`."""
    return actors(request.param)
