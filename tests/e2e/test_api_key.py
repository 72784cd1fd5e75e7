"""With an API key, everything but the probes is denied by default."""

from pathlib import Path

import pytest
from clients import Connection, completion_request, exchange, http
from openai import AuthenticationError, OpenAI
from sluice_server import serve

KEYS = ("first-secret", "second,secret")
ORIGIN = "Origin: https://friend.example"


@pytest.fixture(scope="module")
def locked(binary, tiny_llama):
    options = ("--api-key", *KEYS, "--allowed-origins=https://friend.example")
    with serve(binary, tiny_llama, *options) as server:
        yield server


def models(authorization):
    return http("GET", "/v1/models", None, f"Authorization: {authorization}")


def test_the_sdk_gets_in_with_any_of_the_keys_and_no_other(locked):
    def complete_with(key):
        with OpenAI(base_url=f"{locked.url}/v1", api_key=key) as client:
            return client.completions.create(model="", prompt=[1], max_tokens=1)

    assert [complete_with(key).usage.completion_tokens for key in KEYS] == [1, 1]
    with pytest.raises(AuthenticationError, match="valid API key"):
        complete_with("third-secret")


def test_only_a_whole_key_as_a_bearer_token_will_do(locked):
    assert exchange(locked, models("bearer first-secret ")).status == 200
    near_keys = ["", "first", "first-secrets", "FIRST-SECRET", "second", "secret", "x" * 9000]
    for wrong in ["first-secret", "Basic first-secret", *(f"Bearer {key}" for key in near_keys)]:
        response = exchange(locked, models(wrong))
        assert (response.status, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS", "DELETE"])
def test_every_path_but_the_probes_needs_a_key(locked, method):
    routes = ["/v1/completions", "/v1/models", "/tokenize", "/detokenize"]
    others = ["/", "/invocations", "/health/../v1/models", "/healthy", "/v1/models?/health"]
    for path in routes + others:
        assert exchange(locked, http(method, path)).status == 401


def test_probes_and_preflights_need_none(locked):
    for path in ("/health", "/ping", "/metrics"):
        assert exchange(locked, http("GET", path)).status == 200
    preflight = exchange(locked, http("OPTIONS", "/v1/completions", None, ORIGIN))
    assert preflight.status == 200
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    refused = exchange(locked, completion_request({"prompt": [1]}, ORIGIN))
    assert (refused.status, "access-control-allow-origin" in refused.headers) == (401, True)


@pytest.mark.parametrize("framing", ["Content-Length: 1000000", "Transfer-Encoding: chunked"])
@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("POST", "/tokenize", 401), ("GET", "/health", 200), ("OPTIONS", "/tokenize", 200)],
)
def test_no_body_is_read_without_a_key(locked, framing, method, path, status):
    head = http(method, path, None, framing, "Expect: 100-continue", ORIGIN)
    with Connection(locked, head) as connection:
        assert connection.read().status == status
        connection.send(models("Bearer first-secret"))
        assert connection.reaches_its_end()


def test_keys_are_in_neither_the_log_nor_the_process_list(locked):
    for key in ("first-secret", "wrong-secret"):
        exchange(locked, models(f"Bearer {key}"))
    command_line = Path(f"/proc/{locked.process.pid}/cmdline").read_text()
    assert "friend.example" in command_line
    assert "secret" not in command_line + locked.log()
