"""/metrics says what happened, under vLLM's names."""

import re
from pathlib import Path

import pytest
from clients import ENDLESS, Connection, complete, completion_request, exchange, http
from sluice_server import serve, wait_until

METRICS_PAGE = Path(__file__).parents[2] / "docs/metrics.md"


def page_of(server):
    response = exchange(server, http("GET", "/metrics"))
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    return response.body.decode()


def ended(reason):
    return f'request_success_total{{finished_reason="{reason}"}}'


def once_idle(server):
    gauges = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_perc")
    wait_until(lambda: not any(map(server.metrics().get, gauges)))
    return server.metrics()


def test_the_manual_has_every_metric_with_its_type(server):
    exported = re.findall(r"^# TYPE (\S+) (\S+)$", page_of(server), re.M)
    in_manual = re.findall(r"^\| `(vllm:\w+)` \| (\w+) ", METRICS_PAGE.read_text(), re.M)
    assert sorted(in_manual) == sorted(exported)


def test_counters_and_histograms_add_up(binary, tiny_llama):
    with serve(binary, tiny_llama) as server:
        complete(server, prompt=[[1] * 10, [2] * 20], n=2, max_tokens=5, ignore_eos=True)
        complete(server, prompt=[3] * 3, max_tokens=100, logit_bias={"0": 100}, stop="!!")
        complete(server, prompt=[4] * 7, max_tokens=0, echo=True, logprobs=0)
        metrics = once_idle(server)
    wanted = {
        "prompt_tokens_total": 70,
        "generation_tokens_total": 22,
        ended("length"): 5,
        ended("stop"): 1,
        ended("abort"): 0,
        ended("error"): 0,
        "time_to_first_token_seconds_count": 5,
        "inter_token_latency_seconds_count": 17,
        "e2e_request_latency_seconds_count": 6,
        "request_queue_time_seconds_count": 6,
        "request_prompt_tokens_sum": 70,
        'request_prompt_tokens_bucket{le="5.0"}': 1,
        'request_prompt_tokens_bucket{le="10.0"}': 4,
        'request_prompt_tokens_bucket{le="2000.0"}': 6,
        'request_prompt_tokens_bucket{le="+Inf"}': 6,
        "request_generation_tokens_sum": 22,
        "request_params_max_tokens_sum": 120,
        "request_params_n_count": 4,
        "request_params_n_sum": 6,
        "request_max_num_generation_tokens_sum": 12,
    }
    assert {name: metrics[name] for name in wanted} == wanted
    queue, prefill, decode, inference = (
        metrics[f"request_{phase}_time_seconds_sum"]
        for phase in ("queue", "prefill", "decode", "inference")
    )
    assert min(queue, prefill, decode) > 0
    assert prefill + decode == pytest.approx(inference)
    assert decode == pytest.approx(metrics["inter_token_latency_seconds_sum"])
    assert queue + inference < metrics["e2e_request_latency_seconds_sum"]


def test_steps_are_counted_by_their_tokens(binary, tiny_llama):
    with serve(binary, tiny_llama, "--max-num-batched-tokens=64") as server:
        complete(server, prompt=[1] * 73, max_tokens=3, ignore_eos=True)
        metrics = once_idle(server)
    buckets = [metrics[f'iteration_tokens_total_bucket{{le="{n}.0"}}'] for n in (1, 8, 16, 32, 64)]
    assert (buckets, metrics["iteration_tokens_total_sum"]) == ([2, 2, 3, 3, 4], 75)


def test_gauges_follow_the_load_and_a_disconnect_is_an_abort(binary, endless_model):
    with serve(binary, *endless_model, "--max-num-seqs=2") as server:
        with Connection(server, completion_request(ENDLESS | {"n": 5})):
            wait_until(lambda: server.metrics()["num_requests_running"] == 2)
            busy = server.metrics()
        assert busy["num_requests_waiting"] == 3
        assert 0 < busy["kv_cache_usage_perc"] < 1
        assert once_idle(server)[ended("abort")] == 5


def test_the_cache_config_multiplies_to_the_cache(server):
    pattern = r'vllm:cache_config_info{.*block_size="(\d+)",num_gpu_blocks="(\d+)".*} 1\n'
    size, count = map(int, re.search(pattern, page_of(server)).groups())
    assert f" for {size * count} tokens;" in server.log()


def test_a_model_name_stays_inside_its_label(binary, tiny_llama):
    with serve(binary, tiny_llama, '--served-model-name=a"} 1\n\\b\udcff') as server:
        wanted = 'vllm:num_requests_running{model_name="a\\"} 1\\n\\\\b\ufffd",engine="0"} 0\n'
        assert wanted in page_of(server)


def test_probes_are_not_logged(server):
    for path in ("/health", "/metrics", "/v1/models"):
        exchange(server, http("GET", path, None, "X-Request-Id: probe"))
    server.wait_for_log("/v1/models 200 id=probe ")
    assert server.log().count("id=probe ") == 1
