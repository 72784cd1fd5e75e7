"""Starting, failing to start, and stopping."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from clients import BULKY, ENDLESS, Connection, completion_request, exchange, http
from safetensors.numpy import save_file
from sluice_server import PATIENCE_S, Server, environment, serve

OPTIONS_PAGE = Path(__file__).parents[2] / "docs/options.md"


def run(binary, *arguments, **variables):
    return subprocess.run(
        [binary, *map(str, arguments)],
        env=environment(variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def complaint(binary, model, *options, **variables):
    """The one line with which the server fails to start."""
    result = run(binary, "serve", model, "--port=0", *options, **variables)
    assert result.returncode in (1, 2)
    [line] = result.stderr.splitlines()
    return line


def test_version_and_usage(binary):
    assert re.fullmatch(r"sluice \d+\.\d+\.\d+\n", run(binary, "--version").stdout)
    assert run(binary).returncode == 2
    assert "unknown command 'start'" in run(binary, "start").stderr
    assert "--nonsense" in complaint(binary, "model", "--nonsense")


def test_too_many_sequences_is_a_usage_error_that_names_the_engine_s_limit(binary):
    assert "16384" in complaint(binary, "model", "--max-num-seqs=16385")


def test_the_manual_has_every_option_with_its_default(binary):
    in_help = re.findall(r"^  (--\S+) \S+(?: \(default: (.*)\))?$", run(binary, "-h").stdout, re.M)
    in_manual = re.findall(r"^\| `(--[a-z-]+)` \| (?:`(.*?)`)?", OPTIONS_PAGE.read_text(), re.M)
    assert len(in_help) > 20
    assert sorted(in_manual) == sorted(in_help)


def test_start_up_names_the_device_the_cache_and_the_address(binary, tiny_llama):
    variables = {"SLUICE_THREADS": "1", "SLUICE_MAX_MODEL_LEN": "1k", "SLUICE_DEVICE": "cpu"}
    with serve(binary, tiny_llama, "--host=localhost", env=variables) as server:
        _, device, cache, _, replies, address = server.log().splitlines()
    assert re.fullmatch(r"device: CPU, .+, 1 threads?", device)
    assert re.match(r"cache: [\d.]+ MiB for \d+ tokens; context 1000 tokens", cache)
    assert replies.startswith("replies: text")
    assert address == f"listening on {server.url}"


def test_a_port_in_use_is_found_before_the_model_is_looked_at(binary, server, tmp_path):
    assert "address already in use" in complaint(binary, tmp_path, f"--port={server.port}")


@pytest.mark.parametrize("damage", ["missing", "cut off"])
@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_broken_checkpoint_gets_one_line_that_names_the_file(binary, model_copy, name, damage):
    file = model_copy / name
    if damage == "missing":
        file.unlink()
    else:
        os.truncate(file, file.stat().st_size // 2)
    assert name in complaint(binary, model_copy)


def test_an_unsupported_checkpoint_gets_one_line_that_names_the_cause(binary, model_copy):
    config = model_copy / "config.json"
    config.write_text(re.sub("(?i)llama(?!3)", "mamba", config.read_text()))
    assert re.search("config.json.*mamba", complaint(binary, model_copy))


@pytest.mark.parametrize(
    ("fixture", "changes", "tensor"),
    [
        ("tiny-llama", {"num_hidden_layers": 1}, "layers.1.input_layernorm.weight"),
        ("tiny-gpt-oss", {"attention_bias": False}, "layers.0.self_attn.k_proj.bias"),
        ("qwen3", {"model_type": "llama", "architectures": None}, "0.self_attn.k_norm.weight"),
    ],
)
def test_a_tensor_that_the_config_leaves_out_is_named(
    binary, tiny_llama, tmp_path, fixture, changes, tensor
):
    folder = shutil.copytree(tiny_llama.with_name(fixture), tmp_path / "model")
    shutil.copy(tiny_llama / "tokenizer.json", folder)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert complaint(binary, folder).endswith(tensor)


def test_stored_frequencies_and_a_vision_tower_are_passed_over(binary, model_copy):
    names = ["model.layers.0.self_attn.rotary_emb.inv_freq", "vision_tower.layers.0.fc.weight"]
    save_file({name: np.ones(4, np.float32) for name in names}, model_copy / "more.safetensors")
    (model_copy / "model.safetensors").rename(model_copy / "text.safetensors")
    shards = {"model.norm.weight": "text.safetensors"} | dict.fromkeys(names, "more.safetensors")
    (model_copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    with serve(binary, model_copy) as server:
        assert exchange(server, completion_request({"prompt": [1]})).status == 200


def test_cuda_without_a_gpu_is_an_error_and_auto_takes_the_cpu(binary, tiny_llama):
    assert "cuda" in complaint(binary, tiny_llama, "--device=cuda", CUDA_VISIBLE_DEVICES="").lower()
    with serve(binary, tiny_llama, env={"CUDA_VISIBLE_DEVICES": ""}) as server:
        assert "device: CPU" in server.log()


def test_an_fp8_cache_is_refused_on_the_cpu(binary, tiny_llama):
    message = complaint(binary, tiny_llama, "--device=cpu", "--kv-cache-dtype=fp8")
    assert "fp8 runs only on a GPU" in message


@contextmanager
def loading(binary, folder):
    """Yields a server that is in the middle of its loading, and the pipe that it waits on."""
    with socket.create_server(("127.0.0.1", 0)) as finder:
        port = finder.getsockname()[1]
    config, log_path = folder / "tokenizer_config.json", folder / "log"
    config.unlink()
    os.mkfifo(config)
    command = [binary, "serve", folder, f"--port={port}"]
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, env=environment(), stderr=log) as process,
    ):
        try:
            with config.open("w") as pipe:  # which returns once the server is reading
                config.unlink()
                config.write_text("{}")  # for the chat templates, which are read later
                yield Server(process, log_path, port), pipe
        finally:
            process.terminate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_loading_is_a_clean_exit(binary, model_copy, number):
    with loading(binary, model_copy) as (server, _):
        server.process.send_signal(number)
        assert server.process.wait(PATIENCE_S) == 0


def test_requests_get_503_until_the_model_is_loaded(binary, model_copy):
    requests = [http("GET", path) for path in ("/health", "/metrics", "/v1/models")]
    requests.append(completion_request({"prompt": [1]}))
    with loading(binary, model_copy) as (server, pipe), Connection(server) as connection:
        connection.send(b"".join(requests))
        for response in [connection.read() for _ in requests]:
            assert (response.status, response.headers["retry-after"]) == (503, "1")
            assert "loading" in response.json()["error"]["message"]
        assert "listening on" not in server.log()
        pipe.write("{}")
        pipe.close()
        server.wait_for_log("listening on")
        connection.send(b"".join(requests))
        assert {connection.read().status for _ in requests} == {200}
    assert server.process.returncode == 0


def test_health_succeeds_only_while_the_server_is_ready(binary, model_copy):
    with loading(binary, model_copy) as (server, pipe):
        port = str(server.port)
        early = run(binary, "health", "--port", port)
        assert (early.returncode, early.stderr) == (
            1,
            f"sluice: {server.url}/health answered 503\n",
        )
        pipe.write("{}")
        pipe.close()
        server.wait_for_log("listening on")
        as_in_a_container = {"SLUICE_HOST": "0.0.0.0", "SLUICE_PORT": port, "http_proxy": "bad://"}
        ready = run(binary, "health", **as_in_a_container)
        assert (ready.returncode, ready.stdout, ready.stderr) == (0, "", "")
        assert run(binary, "health", server.url).returncode == 2
    assert run(binary, "health", "--port", port).returncode == 1


def test_a_load_that_fails_under_open_connections_still_gets_one_line(binary, model_copy):
    with loading(binary, model_copy) as (server, pipe), Connection(server) as connection:
        connection.send(http("GET", "/health"))
        assert connection.read().status == 503
        pipe.close()
        assert server.process.wait(PATIENCE_S) == 1
        [line] = server.log().splitlines()
        assert "tokenizer_config.json" in line


def test_a_signal_lets_running_requests_finish_and_admits_no_more(binary, endless_model):
    late_request = completion_request({"prompt": [1]}, "Expect: 100-continue")
    with serve(binary, *endless_model, "--shutdown-timeout=1000") as server:
        with (
            Connection(server, http("GET", "/health")) as idle,
            Connection(server, late_request[:-1]) as late,
            Connection(server, completion_request(BULKY | {"max_tokens": 1000})) as running,
        ):
            assert (idle.read().status, late.read_head().status) == (200, 100)
            response = running.read_head()
            server.process.send_signal(signal.SIGINT)
            server.wait_for_log("shutting down")
            assert idle.reaches_its_end()
            with pytest.raises(ConnectionRefusedError):
                Connection(server)
            late.send(late_request[-1:])
            assert late.read().status == 503
            assert len(running.read_body(response).events()) == 1000
        assert server.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize(("timeout", "has_second_signal"), [("0.1", False), ("1000", True)])
def test_the_deadline_or_a_second_signal_ends_streams_with_an_error(
    binary, endless_model, timeout, has_second_signal
):
    with serve(binary, *endless_model, f"--shutdown-timeout={timeout}") as server:
        with Connection(server, completion_request(ENDLESS | {"stream": True})) as running:
            response = running.read_head()
            server.process.terminate()
            if has_second_signal:
                server.wait_for_log("shutting down")
                server.process.terminate()
            assert "shutting down" in running.read_body(response).events()[-1]["error"]["message"]
        assert server.process.wait(PATIENCE_S) == 0


def test_a_client_that_never_reads_cannot_hold_up_the_exit(binary, endless_model):
    with (
        serve(binary, *endless_model, "--shutdown-timeout=0.1", "--stall-timeout=1000") as server,
        Connection(server, completion_request(BULKY | ENDLESS)) as stuck,
    ):
        assert stuck.read_head().status == 200
        server.process.terminate()
        assert server.process.wait(PATIENCE_S) == 0


def test_a_log_that_nobody_reads_holds_up_no_request_and_no_exit(binary, tiny_llama, tmp_path):
    command = [binary, "serve", tiny_llama, "--port=0", "--device=cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment(), bufsize=0) as process:
        try:
            ready = next(line for line in process.stderr if line.startswith(b"listening on"))
            server = Server(process, tmp_path, int(ready.rpartition(b":")[2]))
            pipe_bytes = fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            count = pipe_bytes // 20

            def ask(path, times):
                assert {exchange(server, http("GET", path)).status for _ in range(times)} == {200}

            ask("/v1/models", count)
            ask("/health", 1)  # it has no line, and comes after the last one
            written = process.stderr.read(pipe_bytes).count(b"\n")
            ask("/v1/models", count)
            assert process.stderr.readline().startswith(b"dropped %d lines" % (count - written))
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
