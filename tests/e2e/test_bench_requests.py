"""What `sluice bench` sends, and the report that it writes."""

import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from mock_llm import mock_llm
from sluice_server import serve

RECORDS = [{"prompt": "caf\u00e9", "output_tokens": 5}, {"prompt": 'a "b"\n'}, {"prompt": [1, 2]}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


def bodies(bench, *options):
    with mock_llm() as mock:
        bench(mock, "--max-concurrency=1", *options)
    return [call.body for call in mock.calls]


def prompts(bench, *options):
    return [tuple(body["prompt"]) for body in bodies(bench, *options)]


def from_file(bench, content, *options):
    (bench.folder / "data").write_bytes(content.encode())
    return bodies(bench, "--dataset-path=data", *options)


def test_a_request_has_the_options_and_needs_only_the_endpoint(bench):
    options = ("--model=m", "--temperature=0", '--extra-body={"top_k": 2}', "--header=X-A=b=c")
    with mock_llm() as mock:
        behind_proxy = SimpleNamespace(url=mock.url + "/llm/v1/")
        bench(behind_proxy, "--num-prompts=1", *options, OPENAI_API_KEY="secret")
    [call] = mock.calls
    assert (call.line, mock.connection_count) == ("POST /llm/v1/completions HTTP/1.1", 1)
    assert (call.headers["Authorization"], call.headers["X-A"]) == ("Bearer secret", "b=c")
    assert len(call.body.pop("prompt")) == 8
    streaming = {"stream": True, "stream_options": {"include_usage": True}, "ignore_eos": True}
    assert call.body == {"model": "m", "max_tokens": 4, "temperature": 0, "top_k": 2} | streaming
    assert "secret" not in bench.output + json.dumps(bench.result())


def test_chat_gets_words(bench):
    body, *_ = bodies(bench, "--endpoint=/v1/chat/completions", "--no-ignore-eos")
    [message] = body["messages"]
    assert re.fullmatch(r"[a-z]+( [a-z]+){7}", message["content"])
    assert (body["model"], body["max_completion_tokens"]) == ("first", 4)
    assert "ignore_eos" not in body


def test_prompts_differ_between_runs_unless_the_seed_is_given(bench):
    first = prompts(bench, "--num-warmups=2")
    seed = bench.result()["seed"]
    assert len(set(first + prompts(bench))) == 8
    assert prompts(bench, "--num-warmups=2", f"--seed={seed}") == first
    assert prompts(bench, "--seed=0") == prompts(bench, "--seed=0")


def test_random_prompts_share_a_prefix_and_keep_to_their_ranges(bench):
    shape = ("--random-prefix-len=20", "--random-range-ratio=0.5", "--random-vocab-size=10")
    sent = bodies(bench, *shape, "--num-prompts=100", "--seed=1")
    assert len({tuple(body["prompt"][:20]) for body in sent}) == 1
    assert {len(body["prompt"]) for body in sent} == set(range(24, 33))
    assert {body["max_tokens"] for body in sent} == set(range(2, 7))
    assert {token for body in sent for token in body["prompt"]} == set(range(10))


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        json.dumps(RECORDS, indent=2),
        json.dumps([record | {"id": 10**30} for record in RECORDS]),
    ],
    ids=["clean", "windows", "array", "huge integer"],
)
def test_a_file_is_read_as_people_save_it(bench, content):
    sent = from_file(bench, content, "--custom-output-len=7")
    got = sorted(((body["prompt"], body["max_tokens"]) for body in sent), key=str)
    assert got == [('a "b"\n', 7), ("caf\u00e9", 5), ([1, 2], 7)]
    assert "ignore_eos" not in sent[0]


def test_a_warm_up_takes_no_prompt_of_the_file_and_a_repeat_is_told(bench):
    sent = [body["prompt"] for body in from_file(bench, "\n".join(LINES), "--num-warmups=2")]
    in_file = [record["prompt"] for record in RECORDS]
    assert [prompt in in_file for prompt in sent] == [False] * 2 + [True] * 3
    assert "repeats" not in bench.output
    from_file(bench, "\n".join(LINES), "--num-prompts=4")
    assert "only 3 prompts, so this run repeats" in bench.output


def test_sharegpt_gives_its_first_question_and_the_length_of_the_answer(bench):
    def talk(*turns):
        return {"conversations": [{"from": who, "value": words} for who, words in turns]}

    talks = [
        talk(("system", "s"), ("Human", "question"), ("gpt", "x" * 40), ("human", "more")),
        talk(("human", "unanswered")),
        talk(("human", "x" * 5000), ("gpt", "too long")),
        talk(),
    ]
    [body] = from_file(bench, json.dumps(talks), "--backend=openai-chat", "--num-prompts=auto")
    assert body["messages"] == [{"role": "user", "content": "question"}]
    assert body["max_completion_tokens"] == 10
    assert "left out 3 conversations" in bench.output


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"prompt": "a"}\n\n{"prompt": "b\n', "data: line 3: not valid JSON"),
        (b'[\n{\n"prompt": "a",\n\n"x": oops}]', "data: line 5: not valid JSON"),
        (b'[{"prompt": "a"},', "cut short"),
        (b'{"text": "a"}', 'line 1: no "prompt"'),
        (b'{"prompt": "a", "max_tokens": 0}', "whole number above 0"),
        (b'{"messages": [{"role": "user", "content": "a"}]}', "--backend openai-chat"),
        (b"plain words", "a JSON object should start here"),
        (LINES[0].encode("utf-16"), "UTF-16"),
        (b"\n", "holds no prompts"),
    ],
)
def test_a_file_s_fault_is_named(bench, content, words):
    (bench.folder / "data").write_bytes(content)
    with mock_llm() as mock:
        assert words in bench.complaint(mock, "--dataset-path=data")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_sweep_gives_each_server_the_same_new_prompts_and_one_report(bench):
    label = "<script>'\"&amp;"
    with mock_llm() as one, mock_llm() as other:
        sweep = ("--sweep=1,2", "--num-prompts=auto", "--report=out.html", "--metadata=gpu=none")
        results = bench(one, "--base-url", other.url, "--label", label, "b", *sweep)
    runs = [(run["label"], run["max_concurrency"], run["completed"], run["gpu"]) for run in results]
    assert runs == [(name, n, 10 * n, "none") for name in (label, "b") for n in (1, 2)]
    sent = [{tuple(call.body["prompt"]) for call in mock.calls} for mock in (one, other)]
    assert (sent[0], len(sent[0])) == (sent[1], 30)

    page = Page(bench.folder / "out.html")
    assert label in page.text
    assert not {"script", "link", "img"} & set(page.tags)
    assert page.tags.count("circle") == 2 * 2 * len(results)  # replies of one token have no TPOT


def test_saved_runs_at_one_address_are_drawn_under_their_files_names(bench):
    with mock_llm() as mock:
        for name in ("before.json", "after.json"):
            bench(mock, "--sweep=1,2")
            (bench.folder / "out.json").rename(bench.folder / name)
        bench(mock, "--from-results", "before.json", "after.json", "--report=out.html")
    assert len(mock.calls) == 12
    page = Page(bench.folder / "out.html")
    assert re.findall(r"\u25cf\s(\S+)", page.text) == ["before.json", "after.json"]


def test_saved_results_may_have_a_byte_order_mark_and_no_input_is_overwritten(bench):
    saved = bench.folder / "saved"
    with mock_llm() as mock:
        content = json.dumps(bench(mock)).encode("utf-8-sig")
        saved.write_bytes(content)
        bench(mock, "--from-results=saved", "--report=out.html")
        for option in ("--from-results=saved", "--dataset-path=saved"):
            assert "would be overwritten" in bench.complaint(mock, option, "--report=./saved")
    assert saved.read_bytes() == content


def test_the_result_s_folder_is_made_with_its_parents(bench):
    with mock_llm() as mock:
        bench.finish(bench.start(mock, "--result-dir=a/b"), 0)
    assert (bench.folder / "a/b/out.json").exists()


def test_the_real_server_s_counts_cache_and_key(bench, binary, tiny_llama):
    load = ("--num-prompts=4", "--max-concurrency=1", "--random-input-len=100", "--api-key=k")
    with serve(binary, tiny_llama, "--device=cpu", "--api-key=k") as server:
        assert "--api-key" in bench.complaint(server)
        cold, again = bench(server, *load), bench(server, *load)
        assert (cold["total_input_tokens"], cold["total_output_tokens"]) == (400, 16)
        assert cold["cached_input_percent"] == again["cached_input_percent"] == 0
        assert bench(server, *load, f"--seed={cold['seed']}")["cached_input_percent"] > 75
        refused = bench(server, *load, "--random-input-len=100k", status=1)
        assert "context" in refused["failures"]["HTTP 400"]["example"]


def test_the_real_server_s_chat_stream_is_read(bench, binary, model_copy):
    (model_copy / "chat_template.jinja").write_text("user: {{ messages[0].content }}")
    with serve(binary, model_copy, "--device=cpu") as server:
        result = bench(server, "--backend=openai-chat")
    assert (result["total_output_tokens"], result["without_usage"]) == (12, 0)
