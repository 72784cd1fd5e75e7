"""Two replicas behind deploy/haproxy.cfg, with only its addresses, paths and user changed."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from clients import (
    ENDLESS,
    Connection,
    Response,
    complete,
    completion_request,
    exchange,
    http,
    join_chunks,
)
from mock_llm import mock_llm, whole
from sluice_server import PATIENCE_S, Server, environment, serve, wait_until

CONFIG = Path(__file__).parents[2] / "deploy/haproxy.cfg"
HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin") or "haproxy"
REPLICA_OPTIONS = ("--device=cpu", "--threads=1", "--served-model-name=tiny")


@dataclass
class Cluster:
    front: Server
    tls_port: int
    certificate: Path
    replicas: list[Server]


def make_certificate(path):
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=sluice"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


def write_config(path, changes):
    text = CONFIG.read_text()
    for old, new in changes.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path.write_text(text)
    return path


@contextmanager
def balance(replicas, folder):
    certificate, log_path = make_certificate(folder / "sluice.pem"), folder / "log"
    with (
        socket.create_server(("127.0.0.1", 0)) as plain,
        socket.create_server(("127.0.0.1", 0)) as tls,
        log_path.open("w") as log,
    ):
        changes = {
            "user haproxy": "",
            "group haproxy": "",
            "stats socket": "#",
            # With more threads, a request that has just ended may still count as load.
            "maxconn 2000": "maxconn 100\nnbthread 1",
            ":443": f"fd@{tls.fileno()}",
            "127.0.0.1:8080": f"fd@{plain.fileno()}",
            "/etc/haproxy/sluice.pem": str(certificate),
            ":8001": f":{replicas[0].port}",
            ":8002": f":{replicas[1].port}",
        }
        command = [HAPROXY, "-db", "-f", write_config(folder / "haproxy.cfg", changes)]
        sockets = [plain.fileno(), tls.fileno()]
        process = subprocess.Popen(command, pass_fds=sockets, stdout=log, stderr=log)
        front = Server(process, log_path, plain.getsockname()[1])
        cluster = Cluster(front, tls.getsockname()[1], certificate, replicas)
    try:
        yield cluster
    finally:
        process.terminate()
        process.wait(PATIENCE_S)


@pytest.fixture(scope="module")
def start_replica(binary, tiny_llama):
    with ExitStack() as stack:
        yield lambda port=0: stack.enter_context(
            serve(binary, tiny_llama, *REPLICA_OPTIONS, f"--port={port}")
        )


@pytest.fixture
def cluster(start_replica, tmp_path):
    with balance([start_replica(), start_replica()], tmp_path) as running:
        yield running


def generated_tokens(replica):
    return replica.metrics()["generation_tokens_total"]


def replica_that_answers(cluster, body, *headers):
    before = generated_tokens(cluster.replicas[0])
    request = completion_request(body | {"max_tokens": 1}, *headers)
    assert exchange(cluster.front, request).status == 200
    return 0 if generated_tokens(cluster.replicas[0]) > before else 1


def test_tls_carries_a_stream_and_metrics_stay_inside(cluster):
    body = {"prompt": "Hello", "max_tokens": 8, "temperature": 0}
    command = ["curl", "--fail", "--noproxy", "*", "--cacert", cluster.certificate]
    command += ["--json", json.dumps(body | {"stream": True})]
    command.append(f"https://127.0.0.1:{cluster.tls_port}/v1/completions")
    stream = subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE_S).stdout
    chunks = Response(200, {}, stream).events()
    assert join_chunks(chunks) == complete(cluster.replicas[0], **body)["choices"]
    assert exchange(cluster.front, http("GET", "/v1/models")).status == 200
    assert exchange(cluster.front, http("GET", "/metrics")).status == 404


def test_a_conversation_keeps_its_replica_and_conversations_spread(cluster):
    by_beginning, by_header = set(), set()
    for number in range(8):
        beginning = [100 + number] * 450
        turns = [{"prompt": beginning + [turn] * turn} for turn in range(3)]
        [replica] = {replica_that_answers(cluster, turn) for turn in turns}
        by_beginning.add(replica)
        header = f"X-Session-Id: {number}"
        [replica] = {replica_that_answers(cluster, {"prompt": [turn]}, header) for turn in range(3)}
        by_header.add(replica)
    assert by_beginning == by_header == {0, 1}


@contextmanager
def balance_mocks(script, folder):
    with (
        mock_llm(script) as one,
        mock_llm(script) as other,
        balance([urlsplit(one.url), urlsplit(other.url)], folder) as cluster,
    ):
        yield cluster.front, [one, other]


@pytest.mark.parametrize(
    "message",
    [
        lambda role, words: {"role": role, "content": words},
        lambda role, words: {"content": words, "role": role},
        lambda role, words: {"role": role, "content": [{"type": "text", "text": words}]},
    ],
    ids=["plain", "role last", "parts"],
)
def test_a_short_chat_keeps_its_replica_as_it_grows(message, tmp_path):
    async def answer(call):
        call.writer.write(whole(200, {}))

    with balance_mocks(answer, tmp_path) as (front, mocks):
        for number in range(16):
            messages = [message("system", "Be brief."), message("user", f'a "}}" \\ {number}')]
            for turn in range(4):
                body = {"messages": messages, "chat": number}
                assert exchange(front, http("POST", "/v1/chat/completions", body)).status == 200
                messages += [message("assistant", "b" * 500 * turn), message("user", "c")]
    one, other = ({call.body["chat"] for call in mock.calls} for mock in mocks)
    assert 0 < len(one) < 16
    assert not one & other


def test_a_request_that_kills_a_replica_reaches_no_other(tmp_path):
    async def die(call):
        call.writer.close()

    with balance_mocks(die, tmp_path) as (front, mocks):
        assert exchange(front, completion_request({"prompt": "a"})).status == 502
    assert sum(len(mock.calls) for mock in mocks) == 1


def test_a_client_that_leaves_ends_its_request(binary, endless_model, tmp_path):
    with serve(binary, *endless_model) as replica, balance([replica] * 2, tmp_path) as cluster:
        with Connection(cluster.front, completion_request(ENDLESS)):
            wait_until(lambda: replica.metrics()["num_requests_running"] == 1)
        wait_until(lambda: replica.metrics()["num_requests_running"] == 0)


def test_restarting_each_replica_in_turn_fails_no_request(binary, cluster, start_replica, tmp_path):
    result_path = tmp_path / "result.json"
    command = [binary, "bench", f"--base-url={cluster.front.url}", "--model=tiny"]
    command += ["--num-prompts=100k", "--max-concurrency=8", f"--result-filename={result_path}"]
    command += ["--random-input-len=32", "--random-output-len=32"]

    def wait_until_busy(replica):
        def has_replied():
            return replica.metrics()['request_success_total{finished_reason="length"}'] >= 8

        wait_until(lambda: has_replied() or load.poll() is not None)

    with subprocess.Popen(command, env=environment()) as load:
        try:
            for replica in cluster.replicas:
                wait_until_busy(replica)
                replica.process.terminate()
                assert replica.process.wait(PATIENCE_S) == 0
                wait_until_busy(start_replica(replica.port))
            assert load.poll() is None
        finally:
            load.terminate()
    result = json.loads(result_path.read_text())
    assert result["failed"] == 0
    assert result["completed"] >= 16
