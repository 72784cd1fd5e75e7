"""On the CPU a reply is the same, bit for bit, whatever else the server does. These run on any
model: pytest tests/e2e/test_exact_results.py --model HuggingFaceTB/SmolLM2-135M-Instruct"""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from clients import join_chunks
from sluice_server import PATIENCE_S, serve

# The SDK calls the completions API deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

CLIENTS = 32
SENTENCE = "When the river is high, the keeper opens the gate, and 水 flows to the low fields. "


def request(index):
    """Even ones are greedy, or all but; odd ones are seeded and have penalties."""
    fields = {
        "prompt": f"{index}. " + (SENTENCE * 3)[: 10 + 7 * index],
        "max_tokens": 12 + index % 13,
        "logprobs": 3,
        "echo": index % 3 == 0,
        "temperature": {2: 1e-8, 4: 1e-40}.get(index, 0),
        "extra_body": {"ignore_eos": True, "return_token_ids": True},
    }
    if index % 2:
        fields |= {"temperature": 0.9, "top_p": 0.95, "seed": index}
        fields |= {"frequency_penalty": 0.4, "presence_penalty": 0.3}
        fields["extra_body"] |= {"repetition_penalty": 1.1, "top_k": 50, "min_p": 0.01}
    return fields


def client_of(server):
    http_client = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="none", max_retries=0, http_client=http_client
    )


def streamed(client, model, index):
    chunks = client.completions.create(model=model, stream=True, **request(index))
    [choice] = join_chunks([chunk.to_dict() for chunk in chunks])
    assert len(choice["token_ids"]) == request(index)["max_tokens"]
    assert all(logprob <= 0 for logprob in choice["logprobs"]["token_logprobs"][1:])
    return choice


@pytest.fixture(scope="module")
def alone(binary, any_model):
    with serve(binary, any_model, "--device=cpu") as server, client_of(server) as client:
        return [streamed(client, any_model, index) for index in range(CLIENTS)]


def all_at_once(server, model):
    start = threading.Barrier(CLIENTS, timeout=PATIENCE_S)

    def run(index):
        start.wait()
        return streamed(client, model, index)

    with client_of(server) as client, ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(run, range(CLIENTS)))


def test_32_streams_at_once_equal_the_same_requests_alone(binary, any_model, alone):
    with serve(binary, any_model, "--device=cpu") as server:
        assert all_at_once(server, any_model) == alone


def test_a_small_pool_small_steps_and_one_thread_change_nothing(binary, any_model, alone):
    with serve(binary, any_model, "--device=cpu", "--kv-cache-memory-bytes=64M") as server:
        token_bytes = 2**26 // int(server.wait_for_log(r"for (\d+) tokens")[1])
    pool = f"--kv-cache-memory-bytes={300 * token_bytes}"
    options = ("--device=cpu", pool, "--max-num-batched-tokens=37", "--threads=1")
    with serve(binary, any_model, *options) as server:
        assert int(server.wait_for_log(r"for (\d+) tokens")[1]) < 320
        assert all_at_once(server, any_model) == alone


def test_int8_is_another_model_with_exact_results_of_its_own(binary, any_model, alone):
    options = ("--device=cpu", "--quantization=int8")
    with serve(binary, any_model, *options) as server, client_of(server) as client:
        int8_alone = [streamed(client, any_model, index) for index in range(0, CLIENTS, 5)]
    assert int8_alone != alone[::5]
    with serve(binary, any_model, *options, "--max-num-batched-tokens=37", "--threads=1") as server:
        assert all_at_once(server, any_model)[::5] == int8_alone
