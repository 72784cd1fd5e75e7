"""Whatever a model with random weights writes under a schema is valid under it."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from chat_models import write_chat_model
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from sluice_server import RequestError, Server, serve

CASES = json.loads((Path(__file__).parents[1] / "model/grammar/schemas.json").read_text())
REPLIES_PER_SCHEMA = 50
MAX_TOKENS = 2000


@pytest.fixture(scope="module")
def random_model(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    model = write_chat_model("bare", tmp_path_factory.mktemp("schemas") / "model")
    config = json.loads((model / "config.json").read_text())
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
    config |= {"hidden_size": 32, "intermediate_size": 32}
    (model / "config.json").write_text(json.dumps(config))
    options = ("--load-format=dummy", "--device=cpu", "--threads=1", "--kv-cache-memory-bytes=128M")
    with serve(binary, model, *options) as server:
        yield server


def generate(server: Server, schema: object, count: int, seed: int = 0) -> list[dict]:
    body = {
        "messages": [{"role": "user", "content": "Hi"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}},
        "n": count,
        "seed": seed,
        "temperature": 1,
        "max_tokens": MAX_TOKENS,
    }
    return server.post("/v1/chat/completions", body)["choices"]


def finished_texts(choices: list[dict]) -> list[str]:
    assert {choice["finish_reason"] for choice in choices} <= {"stop", "length"}
    return [choice["message"]["content"] for choice in choices if choice["finish_reason"] == "stop"]


def test_the_validator_checks_every_format_that_is_used() -> None:
    formats = {"date", "time", "date-time", "duration", "email", "hostname", "uri", "uuid"}
    assert formats | {"ipv4", "ipv6"} <= set(Draft202012Validator.FORMAT_CHECKER.checkers)


def test_a_thousand_random_replies_are_valid_or_rarely_cut_short(random_model: Server) -> None:
    cut_short = Counter[str]()
    for seed, (name, case) in enumerate(CASES.items()):
        kind = validator_for(case["schema"])
        validator = kind(case["schema"], format_checker=kind.FORMAT_CHECKER)
        texts = finished_texts(generate(random_model, case["schema"], REPLIES_PER_SCHEMA, seed))
        for text in texts:
            json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False).encode()
            validator.validate(json.loads(text))
        assert len(set(texts)) > REPLIES_PER_SCHEMA / 2, name
        cut_short[name] = REPLIES_PER_SCHEMA - len(texts)
    assert len(CASES) * REPLIES_PER_SCHEMA == 1000
    assert cut_short.total() <= 20, +cut_short


class Circle(pydantic.BaseModel):
    shape: Literal["circle"] = "circle"
    radius: pydantic.PositiveFloat


class Label(pydantic.BaseModel):
    shape: Literal["label"] = "label"
    text: Annotated[str, pydantic.Field(min_length=1, max_length=5)]


class Drawing(pydantic.BaseModel):
    id: pydantic.UUID4
    saved: pydantic.AwareDatetime
    parts: list[Annotated[Circle | Label, pydantic.Field(discriminator="shape")]]
    layers: dict[Literal["front", "back"], Annotated[int, pydantic.Field(multiple_of=5)]]


def test_pydantic_reads_replies_to_its_own_schema(random_model: Server) -> None:
    texts = finished_texts(generate(random_model, Drawing.model_json_schema(), 30))
    drawings = [Drawing.model_validate_json(text) for text in texts]
    assert {type(part) for drawing in drawings for part in drawing.parts} == {Circle, Label}


def test_a_constraint_that_is_not_enforced_is_a_400_that_names_it(random_model: Server) -> None:
    schema = {"properties": {"tags": {"type": "array", "uniqueItems": True}}}
    with pytest.raises(RequestError, match=r"uniqueItems .*#/properties/tags") as refusal:
        generate(random_model, schema, 1)
    assert refusal.value.status == 400
