"""What `sluice bench` measures. A busy machine only lengthens times, so tests give them lower
bounds, or compare them with each other."""

import asyncio
import itertools
import signal
import statistics
import threading

import numpy as np
import pytest
from mock_llm import DONE, delta, mock_llm, one_token, text, usage
from sluice_server import PATIENCE_S

FIRST_OUTPUTS = [
    {"content": "a"},
    {"reasoning": "a"},
    {"reasoning_content": "a"},
    {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]},
]


def test_a_role_is_no_first_token_and_tokens_are_counted_by_usage(bench):
    everyone = asyncio.Barrier(200)

    async def script(call):
        output = delta(**FIRST_OUTPUTS[call.number % len(FIRST_OUTPUTS)])
        opening = delta(role="assistant", content="", tool_calls=[]), everyone.wait(), 0.5
        await call.stream(*opening, output, output, output, delta("stop"), usage(20, 9, 5), DONE)

    with mock_llm(script) as mock:
        result = bench(mock, "--backend=openai-chat", "--num-prompts=200", "--save-detailed")
    assert min(result["ttfts"]) >= 0.5
    assert {len(gaps) for gaps in result["itls"]} == {2}
    assert set(result["generated_texts"]) == {"aaa", ""}
    assert (result["completed"], result["max_concurrent_requests"]) == (200, 200)
    assert (result["total_input_tokens"], result["total_output_tokens"]) == (4000, 1800)
    assert result["cached_input_percent"] == 25


def test_figures_follow_vllm_s_definitions(bench):
    async def script(call):
        pause = 0.02 * (call.number + 1)
        await call.stream(
            pause, text("a"), pause, text("b"), text("c", "length"), usage(2, 7), DONE
        )

    with mock_llm(script) as mock:
        result = bench(mock, "--num-prompts=6", "--metric-percentiles=25,99.9", "--save-detailed")
    ttfts, decodes = np.array(result["ttfts"]), np.sum(result["itls"], axis=1)
    samples = {"ttft": ttfts, "itl": result["itls"], "tpot": decodes / 6, "e2el": ttfts + decodes}
    for metric, seconds in samples.items():
        wanted = {name: getattr(np, name)(seconds) for name in ("mean", "median", "std", "max")}
        wanted |= {f"p{rank}": np.percentile(seconds, rank) for rank in (25, 99, 99.9)}
        for name, value in wanted.items():
            assert result[f"{name}_{metric}_ms"] == pytest.approx(1000 * value)
    assert 0.24 <= result["max_e2el_ms"] / 1000 <= result["duration"]
    rates = {"request_throughput": 6, "output_throughput": 42, "total_token_throughput": 54}
    for name, count in rates.items():
        assert result[name] == pytest.approx(count / result["duration"])


def test_empty_text_is_a_token_unless_it_only_brings_the_finish_reason(bench):
    async def script(call):
        piece = "a" * call.number
        await call.stream(text(""), text(piece), text(""), text("", "length"), DONE)

    with mock_llm(script) as mock:
        result = bench(mock, "--num-prompts=2", "--max-concurrency=1", "--save-detailed")
    assert [len(gaps) for gaps in result["itls"]] == [2, 2]
    assert (result["output_lens"], result["input_lens"]) == ([3, 3], [8, 8])
    assert (result["without_usage"], result["cached_input_percent"]) == (2, None)


def test_a_server_that_lingers_after_done_holds_neither_the_clock_nor_a_client(bench):
    async def script(call):
        await call.stream(text("a", "length") + DONE, text("late"), 10.0 * PATIENCE_S)

    with mock_llm(script) as mock:
        result = bench(mock, "--max-concurrency=1", "--save-detailed")
    assert result["generated_texts"] == ["a"] * 3
    last_reply_s = result["start_times"][-1] + result["ttfts"][-1]
    assert result["duration"] == pytest.approx(last_reply_s)


def test_open_loop_latency_includes_the_wait_for_a_free_client(bench):
    async def script(call):
        await asyncio.sleep(0.1)
        await one_token(call)

    pace = ("--request-rate=100", "--burstiness=inf", "--max-concurrency=1")
    with mock_llm(script) as mock:
        result = bench(mock, "--num-prompts=4", *pace, "--save-detailed")
    assert result["start_times"] == pytest.approx([0.01, 0.02, 0.03, 0.04], abs=1e-6)
    assert result["ttfts"][3] >= 0.37
    assert (result["max_concurrent_requests"], mock.connection_count) == (1, 2)  # one for the model


def test_an_open_loop_does_not_wait_for_replies(bench):
    everyone = asyncio.Barrier(10)

    async def script(call):
        await everyone.wait()
        await one_token(call)

    with mock_llm(script) as mock:
        assert bench(mock, "--num-prompts=10", "--request-rate=50")["duration"] >= 0.2


@pytest.mark.parametrize("burstiness", [0.25, 1, 16])
def test_burstiness_is_the_gamma_shape_of_the_gaps(bench, burstiness):
    load = ("--num-prompts=1000", "--request-rate=1e5", "--max-concurrency=8", "--seed=1")
    with mock_llm() as mock:
        times = bench(mock, *load, f"--burstiness={burstiness}", "--save-detailed")["start_times"]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert times[-1] == pytest.approx(0.01)
    assert statistics.stdev(gaps) * 1e5 == pytest.approx(burstiness**-0.5, rel=0.15)


def test_goodput_counts_the_requests_that_meet_every_limit(bench):
    async def script(call):
        await call.stream(0.05, text("a", "stop"), DONE)

    with mock_llm(script) as mock:
        met = bench(mock, "--goodput", "ttft:1e6", "tpot:0")  # one token has no TPOT
        assert met["request_goodput"] == met["request_throughput"] > 0
        assert bench(mock, "--goodput", "ttft:1e6", "e2el:49")["request_goodput"] == 0
        assert bench(mock)["request_goodput"] is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_gives_the_figures_so_far(bench, number):
    is_stuck = threading.Event()

    async def script(call):
        if call.number == 2:
            is_stuck.set()
            await asyncio.sleep(PATIENCE_S)
        await one_token(call)

    with mock_llm(script) as mock:
        process = bench.start(mock, "--num-prompts=9", "--sweep=1,2")
        assert is_stuck.wait(PATIENCE_S)
        process.send_signal(number)
        bench.finish(process, 128 + number)
    [result] = bench.result()
    assert (result["completed"], result["failed"], result["unfinished"]) == (2, 0, 1)
    assert "(interrupted)" in bench.output
