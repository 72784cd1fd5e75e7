"""Fixtures for the tests that drive the built binary."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from sluice_server import Server, serve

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
    with serve(binary, TINY_LLAMA, "--served-model-name", "tiny", "alias") as running:
        yield running
