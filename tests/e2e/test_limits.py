"""Clients that vanish, stall or ask for too much harm nobody else."""

import contextlib
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clients import (
    BULKY,
    END_OF_TURN,
    ENDLESS,
    Connection,
    complete,
    completion_request,
    exchange,
    http,
    join_chunks,
    refusal,
    stream,
)
from sluice_server import serve, wait_until

HEALTH = http("GET", "/health")


@pytest.fixture(scope="module")
def one_slot(binary, endless_model):
    """While one sequence runs here, no other does."""
    with serve(binary, *endless_model, "--max-num-seqs=1", "--max-num-batched-tokens=8") as server:
        yield server


def assert_serves(server):
    assert complete(server, prompt=[1], ignore_eos=True)["usage"]["completion_tokens"] == 16


def settle(server):
    """Lets the loop and a worker take in what was sent before."""
    refusal(server, "/v1/completions", {})


WORK = {
    "decoding": ENDLESS,
    "prefilling": {"prompt": [1] * 60_000, "max_tokens": 900_000, "ignore_eos": True},
    "many choices": ENDLESS | {"n": 4},
}


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("work", WORK)
def test_a_disconnect_ends_running_and_queued_work(one_slot, work, is_stream):
    name = f"{work.replace(' ', '-')}-{is_stream}"
    request = completion_request(WORK[work] | {"stream": is_stream}, f"X-Request-Id: {name}")
    with Connection(one_slot, request) as running, Connection(one_slot, request) as queued:
        if is_stream:
            assert (running.read_head().status, queued.read_head().status) == (200, 200)
        settle(one_slot)
    wait_until(lambda: one_slot.log().count(f" 499 id={name} ") == 2)
    wait_until(lambda: one_slot.metrics()["kv_cache_usage_perc"] == 0)
    assert_serves(one_slot)


def test_a_disconnect_is_seen_behind_a_backlog_of_pipelined_requests(one_slot):
    with Connection(one_slot, completion_request(ENDLESS, "X-Request-Id: backlog") + HEALTH * 2000):
        settle(one_slot)
    one_slot.wait_for_log(" 499 id=backlog ")
    assert_serves(one_slot)


def test_a_disconnect_at_any_byte_leaves_no_descriptor(binary, endless_model):
    with serve(binary, *endless_model) as server:
        assert_serves(server)
        descriptors = Path(f"/proc/{server.process.pid}/fd")
        before = len(list(descriptors.iterdir()))
        small = completion_request(ENDLESS | {"stream": True})
        large = completion_request(ENDLESS | {"prompt": [1] * 200_000, "max_tokens": 1})
        for request in [small[:cut] for cut in range(len(small))] + [small, large] * 8:
            with Connection(server, request):
                pass
        assert_serves(server)
        wait_until(lambda: len(list(descriptors.iterdir())) <= before)


def test_a_stop_string_ends_the_sequence_in_the_engine(binary, endless_model, model_copy):
    folder, *options = endless_model
    (model_copy / "config.json").write_text(Path(folder, "config.json").read_text())
    with serve(binary, model_copy, *options, "--max-num-seqs=1") as server:
        reply = complete(server, **ENDLESS, logit_bias={"0": 100}, stop="!!")
        assert reply["usage"]["completion_tokens"] == 2
        assert_serves(server)


def test_a_slow_reader_yields_its_slot_and_loses_nothing(one_slot):
    body = BULKY | {"max_tokens": 700, "n": 2}
    with Connection(one_slot, completion_request(body, "X-Request-Id: slow-reader")) as slow:
        response = slow.read_head()
        assert_serves(one_slot)
        wanted = complete(one_slot, **body | {"stream": False})["choices"]
        assert "id=slow-reader" not in one_slot.log()
        assert join_chunks(slow.read_body(response).events()) == wanted


def test_a_reader_that_stalls_is_dropped(binary, endless_model):
    with serve(binary, *endless_model, "--stall-timeout=0.2") as server:
        with Connection(server, completion_request(BULKY | ENDLESS)):
            server.wait_for_log(" 499 ")
        assert_serves(server)


def test_a_client_that_falls_silent_is_timed_out(binary, tiny_llama):
    request = completion_request({"prompt": "Hello"})
    for option, sent in (("--head-timeout=1", request[:20]), ("--body-timeout=0.1", request[:-1])):
        with serve(binary, tiny_llama, option) as server, Connection(server, sent) as connection:
            assert connection.read().status == 408
            assert connection.reaches_its_end()
    with serve(binary, tiny_llama, "--idle-timeout=0.1") as server, Connection(server) as idle:
        idle.send(HEALTH)
        assert idle.read().status == 200
        assert idle.reaches_its_end()


def assert_told_to_retry(response, status):
    assert (response.status, response.headers["retry-after"]) == (status, "1")


def test_connections_past_the_limit_get_503_unless_they_check_health(binary, tiny_llama):
    models = http("GET", "/v1/models")
    with serve(binary, tiny_llama, "--max-connections=1") as server:
        with Connection(server, models) as first:
            assert first.read().status == 200
            assert_told_to_retry(exchange(server, models), 503)
            assert_told_to_retry(exchange(server, completion_request({"prompt": [1]})[:-1]), 503)
            with Connection(server, HEALTH) as probe:
                assert probe.read().status == 200
                assert probe.reaches_its_end()
        wait_until(lambda: exchange(server, models).status == 200)


def trickle(connection):
    time.sleep(0.05)
    connection.send(b" ")


def test_a_trickle_holds_neither_the_shared_budget_nor_a_refused_connection(binary, tiny_llama):
    request = http("POST", "/tokenize", None, "Content-Length: 1000000") + b" " * 500_000
    with (
        serve(binary, tiny_llama, "--body-timeout=0.5") as server,
        Connection(server, request) as connection,
    ):
        wait_until(lambda: trickle(connection) or " 408 " in server.log())
        with pytest.raises(ConnectionError):
            wait_until(lambda: trickle(connection))


def test_the_soft_descriptor_limit_is_raised(binary, tiny_llama):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, hard))
        server = stack.enter_context(serve(binary, tiny_llama))
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        connections = [stack.enter_context(Connection(server, HEALTH)) for _ in range(200)]
        assert {connection.read().status for connection in connections} == {200}


def test_requests_past_the_limit_get_429_while_health_answers(binary, endless_model):
    short = completion_request({"prompt": [1]})
    with serve(binary, *endless_model, "--max-num-queued-reqs=1") as server:
        with Connection(server, completion_request(ENDLESS | {"stream": True})) as running:
            assert running.read_head().status == 200
            assert_told_to_retry(exchange(server, short), 429)
            assert exchange(server, HEALTH).status == 200
        wait_until(lambda: exchange(server, short).status == 200)


def test_a_body_past_the_limit_gets_413_however_it_is_sent(binary, tiny_llama):
    with serve(binary, tiny_llama, "--max-body-bytes=1K") as server:
        assert refusal(server, "/tokenize", {"prompt": "x" * 8_000_000}).status == 413
        head = http("POST", "/tokenize", None, "Transfer-Encoding: chunked")
        assert exchange(server, head + (b"100\r\n" + b" " * 256 + b"\r\n") * 5).status == 413


def test_large_bodies_and_replies_share_a_budget_that_small_ones_do_not_need(binary, tiny_llama):
    large_body = completion_request({"prompt": "Hello", "user": "x" * 1_000_000})
    large_reply = completion_request(
        {"prompt": "\0" * 1000, "n": 50, "echo": True, "max_tokens": 0}
    )
    with serve(binary, tiny_llama, "--max-buffered-bytes=1M") as server:
        with Connection(server, large_body[:-1]), Connection(server, large_body[:-1]):
            server.wait_for_log("/v1/completions 503 ")
            assert_serves(server)
            assert_told_to_retry(exchange(server, large_body), 503)
            assert_told_to_retry(exchange(server, large_reply), 503)
        wait_until(lambda: exchange(server, large_body).status == 200)
        assert exchange(server, large_reply).status == 200


def test_a_reply_that_outgrows_its_expected_size_is_not_thrown_away(binary, tiny_llama):
    body = {"prompt": [1], "n": 64, "max_tokens": 500, "ignore_eos": True}
    body |= {
        "logit_bias": {END_OF_TURN: 100},
        "skip_special_tokens": False,
        "return_token_ids": True,
    }
    with serve(binary, tiny_llama, "--max-buffered-bytes=400K", "--threads=1") as server:
        reply = exchange(server, completion_request(body))
        assert reply.status == 200
        assert len(reply.body) > (400 + 128) * 1024


def test_a_full_budget_refuses_a_request_before_its_work_and_not_after(binary, endless_model):
    request = completion_request(ENDLESS, "X-Request-Id: large")
    with (
        serve(binary, *endless_model, "--max-buffered-bytes=16M") as server,
        Connection(server, request),
    ):
        wait_until(lambda: server.metrics()["num_requests_running"] == 1)
        assert_told_to_retry(exchange(server, request), 503)
        assert server.wait_for_log(r" 503 id=large .* completion_tokens=(\d+)")[1] == "0"
        assert_serves(server)


def test_what_could_never_fit_the_budget_is_not_told_to_retry(binary, tiny_llama):
    with serve(binary, tiny_llama, "--max-buffered-bytes=256K") as server:
        body = {"prompt": [3] * 1700, "n": 64, "max_tokens": 1}
        for is_stream in (False, True):
            refused = refusal(server, "/v1/completions", body | {"stream": is_stream})
            assert (refused.status, refused.error["param"]) == (400, "n")
        assert refusal(server, "/tokenize", {"prompt": "~" * 200_000}).status == 400


def test_a_large_reply_cannot_be_held_by_reading_it_slowly(binary, tiny_llama):
    body = {"prompt": "\0" * 1000, "n": 2048, "echo": True, "max_tokens": 0}
    with (
        serve(binary, tiny_llama, "--stall-timeout=0.4") as server,
        Connection(server, completion_request(body)) as slow,
    ):
        promised = int(slow.read_head().headers["content-length"])
        received = 0
        while piece := slow.reader.read(min(32768, promised - received)):
            received += len(piece)
            time.sleep(0.04)
        assert 0 < received < promised


def test_the_choices_of_a_prompt_share_its_spelling_and_no_other(server):
    prompts = ['"a"\n', "\\\x01é"]
    body = {"prompt": prompts, "n": 3, "echo": True, "return_token_ids": True, "seed": 1}
    choices = complete(server, **body)["choices"]
    assert choices == join_chunks(stream(server, **body))
    plain = complete(server, **body | {"echo": False})["choices"]
    for index, (choice, unechoed) in enumerate(zip(choices, plain, strict=True)):
        prompt = prompts[index // 3]
        assert choice["text"] == prompt + unechoed["text"]
        assert choice["prompt_token_ids"] == server.post("/tokenize", {"prompt": prompt})["tokens"]


def test_large_bodies_take_turns_and_all_are_answered(server):
    body = {"prompt": "the gate " * 40_000}
    with ThreadPoolExecutor(6) as pool:
        counts = set(pool.map(lambda _: server.post("/tokenize", body)["count"], range(6)))
    assert counts == {server.post("/tokenize", body)["count"]}


def test_a_request_with_many_choices_does_not_keep_others_waiting(one_slot):
    body = ENDLESS | {"n": 2048, "max_tokens": 500}
    with Connection(one_slot, completion_request(body, "X-Request-Id: many")):
        settle(one_slot)
        assert_serves(one_slot)
    assert one_slot.wait_for_log(r" (\d+) id=many ")[1] == "499"
