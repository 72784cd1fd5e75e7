"""How `sluice bench` judges replies, connections and its own options."""

import asyncio
import re
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from mock_llm import DONE, delta, event, mock_llm, one_token, text, usage, whole
from sluice_server import PATIENCE_S

MANUAL = Path(__file__).parents[2] / "docs/bench.md"
UNFRAMED = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
LAST = text("a", "stop")


def raw(reply):
    async def script(call):
        call.writer.write(reply)
        call.writer.close()

    return script


def streamed(*steps, ends=True):
    async def script(call):
        await call.stream(*steps, ends=ends)
        call.writer.close()

    return script


@pytest.mark.parametrize(
    ("script", "cause", "example"),
    [
        (raw(whole(429, {"error": {"message": "busy\x1b[2J"}})), "HTTP 429", "busy\x1b[2J"),
        (raw(b"HTTP/1.0 502 X\r\n\r\n\xff gateway"), "HTTP 502", "\ufffd gateway"),
        (raw(b""), "connection lost before a reply", ""),
        (raw(b"hello\r\n"), "reply is not valid HTTP", ""),
        (raw(whole(200, {"choices": [{"text": "a"}]})), "the reply is no stream of choices", ""),
        (raw(UNFRAMED + text("a")), "the stream ended early", ""),
        (streamed(text("a")), "the stream ended early", ""),
        (streamed(text("a"), DONE), "the stream has no finish reason", ""),
        (streamed(delta(role="assistant"), DONE), "the stream has no finish reason", ""),
        (streamed(DONE), "the reply is no stream of choices", ""),
        (streamed(LAST, ends=False), "connection lost during the reply", ""),
        (streamed(text("a"), event({"error": "full"}), DONE), "error in the stream", "full"),
        (streamed(b'error: {"message": "full"}\n\n', DONE), "error in the stream", "full"),
        (streamed(text("a", "abort"), DONE), "the server gave the request up", "abort"),
        (streamed(b"data: {\n\n", LAST, DONE), "an event is not a JSON object", "{"),
        (streamed(b"data: " + b"a" * 2**25), "an event is over 16 MiB", ""),
    ],
)
def test_a_failure_has_its_cause_and_counts_in_no_figure(bench, script, cause, example):
    async def first_fails(call):
        await (one_token if call.number else script)(call)

    with mock_llm(first_fails) as mock:
        result = bench(mock, "--max-concurrency=1", status=1)
    assert result["failures"] == {cause: {"count": 1, "example": example}}
    assert (result["completed"], result["failed"], result["total_output_tokens"]) == (2, 1, 2)
    assert cause in bench.output
    assert "\x1b" not in bench.output


@pytest.mark.parametrize(
    "script",
    [
        raw(UNFRAMED + LAST),
        raw(b"HTTP/1.1 100 Continue\r\n\r\n" + UNFRAMED + LAST + b"data: [DONE]"),
        streamed(b": wait\n\n", b"event: x\nid: 1\n" + LAST.replace(b": ", b":"), DONE),
        streamed((LAST + DONE).replace(b"\n", b"\r\n")),
        streamed(LAST.replace(b"[", b"[\ndata: "), DONE),
        streamed(*(bytes([byte]) for byte in LAST + DONE)),
        streamed(text("\0", "stop"), DONE, ends=False),
        streamed(text("", "stop"), usage(1, 1), DONE),
    ],
)
def test_every_proper_spelling_of_a_stream_is_read(bench, script):
    with mock_llm(script) as mock:
        assert bench(mock)["total_output_tokens"] == 3


def test_logprobs_may_name_a_token_that_is_nul(bench):
    choice = {"text": "a", "finish_reason": "stop", "logprobs": {"top_logprobs": [{"\0": -1.0}]}}
    with mock_llm(streamed(event({"choices": [choice]}), DONE)) as mock:
        assert bench(mock)["failures"] == {}


def test_a_request_on_a_connection_that_was_just_closed_is_resent_once(bench):
    async def script(call):
        await (raw(b"") if call.number in (1, 3, 4) else one_token)(call)

    with mock_llm(script) as mock:
        result = bench(mock, "--max-concurrency=1", status=1)
    assert (result["completed"], result["failed"], result["resent"]) == (2, 1, 2)
    assert mock.calls[1].body == mock.calls[2].body


def test_a_reply_that_never_comes_times_out(bench):
    with mock_llm(lambda _: asyncio.sleep(PATIENCE_S)) as mock:
        result = bench(mock, "--request-timeout=0.1", status=1)
    assert result["failures"]["timed out"]["count"] == 3
    assert result["mean_ttft_ms"] is None


def test_a_server_that_is_down_is_named(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"127.0.0.1:{deaf.getsockname()[1]}")
        assert f"{server.url}: GET /v1/models: connection refused" in bench.complaint(server)
        assert "failed: connection refused" in bench.complaint(
            server, "--model=m", "--num-warmups=1"
        )
        assert bench(server, "--model=m", status=1)["failures"]["connection refused"]["count"] == 3


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ("--sweep=1,x", 2, "'x' is not a number of clients"),
        ("--goodput=itl:5", 2, "ttft:MS"),
        ("--metric-percentiles=nan", 2, "from 0 to 100"),
        ("--request-rate=0", 2, "--request-rate"),
        ("--extra-body=[]", 2, "not a JSON object"),
        ("--label=a,b", 2, "one --label for each server"),
        ("--dataset-name=sharegpt", 2, "needs --dataset-path"),
        ("--api-key=a\r\nb", 2, "visible ASCII"),
        ("--header=A=b\r\nC: d", 2, "on one line"),
        ("--endpoint=/a b", 2, "not a path"),
        ("--report=./out.json", 1, "both the results and the report"),
        ("--report=missing/out.html", 1, "missing/out.html: No such file"),
        ("--dataset-path=missing", 1, "missing: No such file"),
    ],
)
def test_a_mistake_is_named_before_any_load(bench, option, status, words):
    with mock_llm() as mock:
        assert words in bench.complaint(mock, option, status=status)
    assert not mock.calls
    assert not list(bench.folder.iterdir())


def test_https_and_a_load_too_large_for_memory_are_refused(bench):
    with mock_llm() as mock:
        secure = SimpleNamespace(url=mock.url.replace("http", "https"))
        assert "https is not supported" in bench.complaint(secure, status=2)
        assert "2 GiB" in bench.complaint(mock, "--num-prompts=1m", "--random-input-len=1m")


def test_the_manual_has_every_option(binary):
    help_text = subprocess.check_output([binary, "bench", "--help"], text=True)
    in_help = set(re.findall(r"^  (--\S+)", help_text, re.M))
    assert len(in_help) > 30
    assert in_help <= set(re.findall(r"`(--[a-z-]+)", MANUAL.read_text()))


def test_two_servers_cannot_share_a_label(bench):
    with mock_llm() as mock:
        line = bench.complaint(mock, "--base-url", mock.url, "--label=a,a", status=2)
    assert "'a' is not unique" in line


@pytest.mark.parametrize(
    "echo",
    [
        lambda words: raw(whole(401, {"error": {"message": words}})),
        lambda words: raw(whole(401, {"detail": words})),
        lambda words: raw(whole(401, {"error": "x" * 290 + words})),
        lambda words: streamed(event({"error": words})),
        lambda words: streamed(text(words[:3]), text(words[3:])),
    ],
    ids=["message", "escaped", "at the cut", "event", "text"],
)
def test_a_secret_that_the_server_repeats_is_masked(bench, echo):
    options = ('--api-key=hush/"key"', "--header=X-Token=Basic hushed", "--save-detailed")
    with mock_llm(echo('hush/"key" and hushed')) as mock:
        result = bench(mock, *options, status=1)
        shown = bench.output + bench.complaint(mock, *options, "--num-warmups=1") + str(result)
    assert "hush" not in shown
    assert "******" in shown


def test_replies_that_are_short_despite_ignore_eos_are_counted(bench):
    with mock_llm() as mock:
        assert bench(mock, "--no-ignore-eos")["short_replies"] == 0
        assert bench(mock, "--random-output-len=1")["short_replies"] == 0
        assert bench(mock, "--backend=openai-chat")["short_replies"] == 3
        assert bench(mock)["short_replies"] == 3
    assert re.search(r"Shorter than asked.* 3\n", bench.output)
