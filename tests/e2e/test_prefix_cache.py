"""The prefix cache and preemption on a tiny gpt-oss, whose first layer has a window. On the CPU
neither may change a bit of any reply."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from clients import (
    ENDLESS,
    Connection,
    complete,
    completion_request,
    join_chunks,
    refusal,
    stream,
)
from sluice_server import serve, wait_until

MODEL = Path(__file__).parents[1] / "fixtures/tiny-gpt-oss"
PAGE, WINDOW = 32, 24
PAGE_BYTES = PAGE * 2 * 2 * 64 * 2  # of one layer: K and V, heads, head size, bf16


def tokens(seed, count):
    return random.Random(seed).choices(range(300), k=count)


def whole_pages(count):
    return count // PAGE * PAGE


def start(binary, *options, pages=1000):
    pool = f"--kv-cache-memory-bytes={pages * PAGE_BYTES}"
    return serve(binary, MODEL, "--device=cpu", pool, *options)


def request(prompt, seed=1, **fields):
    """Odd seeds draw with penalties, and even ones are greedy."""
    base = {"prompt": prompt, "max_tokens": 20, "logprobs": 3, "temperature": 0, "seed": seed}
    if seed % 2:
        base |= {"temperature": 0.9, "repetition_penalty": 1.3}
        base |= {"frequency_penalty": 0.4, "presence_penalty": 0.3}
    return base | {"ignore_eos": True, "return_token_ids": True} | fields


@pytest.fixture(scope="module")
def uncached(binary):
    with start(binary, "--no-enable-prefix-caching") as server:
        yield server


@pytest.fixture(scope="module")
def cached(binary):
    with start(binary) as server:
        yield server


def cached_tokens(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def checked(server, uncached, fields):
    """The server's reply, which must equal that of one without a prefix cache."""
    reply, plain = complete(server, **fields), complete(uncached, **fields)
    assert reply["choices"] == plain["choices"]
    assert cached_tokens(plain) == 0
    return reply


@pytest.fixture(scope="module")
def crowd(uncached):
    """Requests that fork from two documents, each with the choices that it gets alone."""
    requests = [
        request(tokens(i % 2, 40 + 21 * i) + tokens(100 + i, i), i // 2, max_tokens=30 + 5 * i)
        | {"echo": i % 5 == 4}
        for i in range(10)
    ]
    requests.append(request(tokens(0, 70), n=8, max_tokens=170))  # it alone fills a small pool
    return requests, [complete(uncached, **fields)["choices"] for fields in requests]


@pytest.mark.parametrize(
    ("pages", "rows", "threads"), [(1000, 512, 2), (1000, 7, 1), (20, 37, 3), (16, 512, 1)]
)
def test_batches_chunks_threads_hits_and_preemption_change_no_bit(
    binary, crowd, pages, rows, threads
):
    requests, alone = crowd
    options = (f"--max-num-batched-tokens={rows}", f"--threads={threads}")
    with start(binary, *options, pages=pages) as server, ThreadPoolExecutor(len(requests)) as pool:
        streams = pool.map(lambda fields: stream(server, **fields), requests)
        assert [join_chunks(chunks) for chunks in streams] == alone
        wait_until(lambda: server.metrics()["kv_cache_usage_perc"] == 0)
        metrics = server.metrics()
    assert 0 < metrics["prefix_cache_hits_total"] < metrics["prefix_cache_queries_total"]
    if pages < 1000:
        assert metrics["num_preemptions_total"] > 0


@pytest.mark.parametrize("caching", ["true", "false"])
@pytest.mark.parametrize("prompt_length", [5, 60])
def test_a_pool_that_fits_two_serves_eight_with_few_preemptions(
    binary, uncached, caching, prompt_length
):
    prompts = [tokens(i, prompt_length) for i in range(8)]
    fields = request(prompts, max_tokens=7 * PAGE - prompt_length)
    options = ("--max-num-batched-tokens=24", f"--enable-prefix-caching={caching}")
    with start(binary, *options, pages=2 * (7 + 2)) as server:
        *chunks, last = stream(server, **fields, stream_options={"include_usage": True})
        assert 0 < server.metrics()["num_preemptions_total"] <= 2 * len(prompts)
    plain = complete(uncached, **fields)
    assert (join_chunks(chunks), last["usage"]) == (plain["choices"], plain["usage"])


def test_a_hit_is_exact_where_the_window_has_moved_on_in_the_prompt_or_the_reply(cached, uncached):
    prompt = tokens("fork", 6 * WINDOW)
    first = checked(cached, uncached, request(prompt, max_tokens=6 * WINDOW))
    history = prompt + first["choices"][0]["token_ids"]
    for shared in (3 * WINDOW, 9 * WINDOW):
        reply = checked(cached, uncached, request(history[:shared] + tokens(shared, 9)))
        assert cached_tokens(reply) == whole_pages(shared)


def test_a_fork_whose_window_was_evicted_is_computed_again_and_then_kept(binary, uncached):
    document = tokens("evicted", 30 * PAGE)
    with start(binary, pages=40) as server:
        checked(server, uncached, request(document))
        forks = [request(document[: 3 * PAGE] + tokens(i, 20 * PAGE)) for i in range(2)]
        assert [cached_tokens(checked(server, uncached, fork)) for fork in forks] == [0, 3 * PAGE]


@pytest.mark.parametrize("keeps_replies", [True, False])
def test_four_conversations_in_rotation_find_their_history(binary, uncached, keeps_replies):
    """They grow to half the pool, which starts full of other prompts."""
    turns, opening, question, answer = 4, 12 * WINDOW, 21, 60
    longest = (
        opening + turns * (question + answer)
        if keeps_replies
        else opening + turns * question + answer
    )
    pages = 2 * 4 * (longest // PAGE + 2)
    with start(binary, pages=pages) as server:
        complete(server, prompt=[tokens(i, 2 * PAGE) for i in range(pages // 4)], max_tokens=1)
        prompts = [tokens(f"conversation {i}", opening) for i in range(4)]
        known = [0] * 4
        for turn in range(turns):
            for i, prompt in enumerate(prompts):
                fields = request(prompt, i, max_tokens=answer)
                is_last = turn == turns - 1
                reply = checked(server, uncached, fields) if is_last else complete(server, **fields)
                assert max(known[i] - PAGE, 0) <= cached_tokens(reply) <= known[i] + PAGE
                history = (
                    prompt + reply["choices"][0]["token_ids"] if keeps_replies else prompt[:-3]
                )
                prompts[i], known[i] = history + tokens(f"{turn} {i}", question), len(history)


def test_choices_and_prompts_of_one_request_compute_their_common_start_once(binary, uncached):
    common = tokens("common", 10 * PAGE)
    fields = request([[*common, 1], [*common, 2]], n=4)
    with start(binary, "--max-num-batched-tokens=100", pages=40) as server:
        assert cached_tokens(checked(server, uncached, fields)) == len(common)
        metrics = server.metrics()
    assert metrics["iteration_tokens_total_sum"] == len(common) + 8 * fields["max_tokens"]
    assert metrics["prefix_cache_queries_total"] == 8 * (len(common) + 1)
    assert metrics["prefix_cache_hits_total"] == 7 * len(common)
    assert metrics["num_preemptions_total"] == 0


def test_a_cached_prompt_keeps_its_logprobs(cached, uncached):
    prompt = tokens("scored", 100)
    complete(cached, prompt=prompt)
    reply = checked(cached, uncached, request(prompt, echo=True, max_tokens=0))
    assert len(reply["choices"][0]["logprobs"]["token_logprobs"]) == len(prompt)
    assert cached_tokens(checked(cached, uncached, request(prompt, echo=True, logprobs=None))) == 96


@pytest.mark.parametrize("max_tokens", [0, 2])
def test_a_prompt_is_scored_once_for_all_its_choices(binary, uncached, max_tokens):
    n, prompts = 16, [tokens("long", 12 * PAGE + 2), [7], tokens("short", PAGE + 2)]
    fields = request(prompts, n=n, echo=True, max_tokens=max_tokens)
    with start(binary, "--max-num-batched-tokens=100") as server:
        choices = checked(server, uncached, fields)["choices"]
        rows = server.metrics()["iteration_tokens_total_sum"]
        assert join_chunks(stream(server, **fields)) == choices
    assert rows <= sum(map(len, prompts)) + len(choices) * (1 + max_tokens)
    alone = complete(uncached, **fields | {"n": 1, "max_tokens": 0})["choices"]
    unechoed = complete(uncached, **fields | {"echo": False, "max_tokens": 2})["choices"]
    for index, (choice, reply) in enumerate(zip(choices, unechoed, strict=True)):
        for column in ("tokens", "token_logprobs", "top_logprobs"):
            wanted = alone[index // n]["logprobs"][column] + reply["logprobs"][column][:max_tokens]
            assert choice["logprobs"][column] == wanted


def test_only_equal_salts_share(cached):
    prompt = tokens("salted", 70)
    for wanted in (0, 64):
        for salt in (None, "a", "a\0", "b", "é" * 512):
            assert cached_tokens(complete(cached, prompt=prompt, cache_salt=salt)) == wanted


@pytest.mark.parametrize(
    ("name", "value"),
    [("cache_salt", ""), ("cache_salt", 1), ("cache_salt", "a" * 1025), ("priority", "high")],
    ids=lambda value: str(value)[:10],
)
def test_a_bad_salt_or_priority_is_refused(cached, name, value):
    refused = refusal(cached, "/v1/completions", {"prompt": [1], name: value})
    assert (refused.status, refused.error["param"]) == (400, name)


def test_a_lower_priority_value_overtakes_the_queue(binary, endless_model):
    def wait_for(gauge, count):
        wait_until(lambda: server.metrics()[f"num_requests_{gauge}"] == count)

    urgent = completion_request({"prompt": [1], "priority": -1})
    with serve(binary, *endless_model, "--max-num-seqs=1") as server, ExitStack() as stack:
        with Connection(server, completion_request(ENDLESS)):
            wait_for("running", 1)
            stack.enter_context(Connection(server, completion_request(ENDLESS)))
            wait_for("waiting", 1)
            connection = stack.enter_context(Connection(server, urgent))
            wait_for("waiting", 2)
        assert connection.read().status == 200
