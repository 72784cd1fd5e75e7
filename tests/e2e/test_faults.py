"""A device that fails or hangs, and a model that gives NaN."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import ENDLESS, Connection, complete, completion_request, exchange, http
from sluice_server import PATIENCE_S, serve, wait_until

HEALTH = http("GET", "/health")
# What these do to sluice-failing is in tests/server/failing_device.c.
FAILING, HANGING = ({"prompt": [token], "stream": True} for token in (13, 14))


@pytest.fixture
def failing_binary(binary):
    return binary.with_name("sluice-failing")


def wait_until_running(server, count):
    wait_until(lambda: server.metrics()["num_requests_running"] == count)


@pytest.mark.parametrize(
    ("culprit", "cause"), [(FAILING, "the device caught fire"), (HANGING, "--step-timeout)")]
)
def test_a_failed_or_stuck_engine_ends_every_request_and_health_and_the_process(
    failing_binary, endless_model, culprit, cause
):
    with (
        serve(failing_binary, *endless_model, "--step-timeout=1", exit_status=1) as server,
        Connection(server, completion_request(ENDLESS | {"stream": True}) + HEALTH) as streamed,
        Connection(server, completion_request(ENDLESS)) as unstreamed,
    ):
        wait_until_running(server, 2)
        with Connection(server, completion_request(culprit)) as last:
            assert streamed.read().events()[-1]["error"]["message"] == "the engine has failed"
            assert streamed.read().status == 503
            assert unstreamed.read().status == 503
            assert last.read().events()[-1]["error"]["type"] == "server_error"
        server.process.wait(PATIENCE_S)
        assert server.log().endswith(cause + "\n")


def test_an_idle_engine_is_not_stuck(binary, tiny_llama):
    with serve(binary, tiny_llama, "--step-timeout=1") as server:
        complete(server, prompt=[1])
        time.sleep(1.5)
        assert exchange(server, HEALTH).status == 200


def test_time_spent_suspended_is_not_held_against_a_step(failing_binary, endless_model):
    with (
        serve(failing_binary, *endless_model, "--step-timeout=2") as server,
        Connection(server, completion_request(HANGING)),
    ):
        wait_until_running(server, 1)
        time.sleep(0.2)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(2.1)
        server.process.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        assert exchange(server, HEALTH).status == 200


def test_a_step_whose_client_has_gone_does_not_hold_up_the_exit(failing_binary, endless_model):
    options = ("--shutdown-timeout=1000000", "--step-timeout=1000000")
    with serve(failing_binary, *endless_model, *options) as server:
        with Connection(server, completion_request(HANGING)):
            wait_until_running(server, 1)
        server.wait_for_log(" 499 ")
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


def test_a_long_step_holds_up_no_probe_no_comment_and_no_exit(failing_binary, endless_model):
    options = ("--sse-keep-alive-interval=0.1", "--shutdown-timeout=0")
    with (
        serve(failing_binary, *endless_model, *options) as server,
        Connection(server, completion_request(HANGING)) as prefilling,
    ):
        wait_until_running(server, 1)
        with Connection(server, completion_request(ENDLESS | {"stream": True, "n": 3})) as queued:
            response = queued.read_head()
            prefilling.read_head()
            for chunks in (prefilling.read_chunks(), queued.read_chunks()):
                assert [next(chunks), next(chunks)] == [b": keep-alive\n\n"] * 2
            assert exchange(server, HEALTH).status == 200
            assert server.metrics()["num_requests_waiting"] == 3
            server.process.terminate()
            [event] = queued.read_body(response).events()
            assert "shutting down" in event["error"]["message"]


def poison_embedding(folder, token):
    """Fills the token's embedding with NaN, and gives the head a clean copy of the matrix."""
    weights, config = folder / "model.safetensors", folder / "config.json"
    file = weights.read_bytes()
    header_end = 8 + int.from_bytes(file[:8], "little")
    header, data = json.loads(file[8:header_end]), bytearray(file[header_end:])
    embedding = header["model.embed_tokens.weight"]
    start, end = embedding["data_offsets"]
    header["lm_head.weight"] = embedding | {"data_offsets": [len(data), len(data) + end - start]}
    data += data[start:end]
    row_bytes = (end - start) // embedding["shape"][0]
    data[start + token * row_bytes : start + (token + 1) * row_bytes] = b"\xff" * row_bytes
    text = json.dumps(header).encode()
    weights.write_bytes(len(text).to_bytes(8, "little") + text + data)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": False}))


def test_logits_that_are_not_finite_fail_that_request_only(binary, model_copy):
    poison_embedding(model_copy, 7)
    bad = {"prompt": [1] * 32 + [7] * 8}
    scoring = bad | {"echo": True, "logprobs": 1, "max_tokens": 0}
    good = {"prompt": [1] * 33, "max_tokens": 50, "ignore_eos": True, "seed": 1, "logprobs": 1}
    good["logit_bias"] = {"7": -100}
    with serve(binary, model_copy) as server, ThreadPoolExecutor(2) as pool:
        alone = complete(server, **good)["choices"]
        neighbours = [pool.submit(complete, server, **good) for _ in range(4)]
        while True:
            assert exchange(server, completion_request(bad | {"n": 2})).status == 500
            assert exchange(server, completion_request(scoring)).status == 500
            [event] = exchange(server, completion_request(bad | {"stream": True})).events()
            assert "not finite" in event["error"]["message"]
            if all(neighbour.done() for neighbour in neighbours):
                break
        assert [neighbour.result()["choices"] for neighbour in neighbours] == [alone] * 4
        assert server.metrics()['request_success_total{finished_reason="error"}'] >= 4
        assert exchange(server, HEALTH).status == 200
