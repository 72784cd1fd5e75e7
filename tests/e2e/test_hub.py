"""`sluice serve NAME` against a mock hub."""

import json
import os
import pty
import re
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from mock_hub import MODEL, running_hub
from sluice_server import environment, serve, wait_until

TOKEN = "hf_not_to_be_shown"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
SMALL_FILES = {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"}
CHAT_FILES = {
    "special_tokens_map.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
}
CUT = 5000


@dataclass
class User:
    binary: Path
    home: Path
    env: dict

    @property
    def folder(self):
        return self.home / "hub/models--org--tiny"

    def snapshot(self, revision="main"):
        folder = self.folder / "snapshots" / (self.folder / "refs" / revision).read_text()
        files = [path for path in folder.rglob("*") if not path.is_dir()]
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    def partial_bytes(self):
        return sum(path.stat().st_size for path in self.folder.glob(f"blobs/{'?' * 64}.*"))

    def start(self, *options):
        """Returns the log of a server that came up."""
        with serve(self.binary, MODEL, *options, env=self.env) as server:
            return server.log()

    @contextmanager
    def launch(self, model=MODEL, *options, stderr=subprocess.PIPE):
        command = [self.binary, "serve", model, "--port", "0", *options]
        env = environment(self.env)
        with subprocess.Popen(command, env=env, stderr=stderr, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def refusal(self, model=MODEL, *options):
        """Returns the last line of a server that did not come up."""
        with self.launch(model, *options) as process:
            log = process.communicate(timeout=60)[1]
        assert process.returncode == 1, log
        assert TOKEN not in log
        assert "Sanitizer" not in log
        return log.splitlines()[-1]


@pytest.fixture
def hub(tiny_llama):
    files = {name: (tiny_llama / name).read_bytes() for name in [*SMALL_FILES, WEIGHTS]}
    with running_hub(files | {"README.md": b"unused", "pytorch_model.bin": b"unused"}) as running:
        yield running


@pytest.fixture
def user(binary, hub, tmp_path, monkeypatch):
    for name in list(os.environ):
        if re.match(r"HF_|HUGGING|TRANSFORMERS_|XDG_CACHE_HOME", name):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    return User(binary, home, {"HF_HOME": str(home), "HF_ENDPOINT": hub.url, "no_proxy": "*"})


@pytest.fixture
def shards(hub, tiny_llama):
    """Makes the hub's model a sharded one, and returns the shards' names."""
    folder = tiny_llama.parent / "sharded-fp16"
    del hub.files[WEIGHTS]
    hub.files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.files["consolidated.safetensors"] = b"unused"
    return sorted(path.name for path in folder.glob("*.safetensors"))


def test_only_what_is_needed_lands_in_the_standard_layout(user, hub):
    log = user.start()
    assert user.snapshot() == {name: hub.files[name] for name in [*SMALL_FILES, WEIGHTS]}
    link = user.folder / "snapshots" / hub.revisions["main"] / WEIGHTS
    assert str(link.readlink()) == "../../blobs/" + hub.entry(WEIGHTS)["lfs"]["oid"]
    assert len(list((user.folder / "blobs").iterdir())) == len(SMALL_FILES) + 1
    assert "downloaded" in log
    assert "%" not in log


def test_a_cached_model_starts_without_a_request(user, hub):
    del hub.files["generation_config.json"]
    user.start()
    hub.requests.clear()
    user.start()
    user.start("--revision", hub.revisions["main"])
    assert hub.requests == []


def test_a_download_folder_stands_in_for_the_cache(user, tmp_path):
    user.env["HF_HUB_CACHE"] = str(tmp_path / "unused")
    user.start("--download-dir", str(tmp_path / "chosen"))
    assert (tmp_path / "chosen/models--org--tiny/refs/main").exists()
    assert not (tmp_path / "unused").exists()


def test_the_index_decides_which_shards_are_fetched(user, hub, shards):
    user.start()
    assert set(user.snapshot()) == {*SMALL_FILES, INDEX, *shards}
    (user.folder / "blobs" / hub.entry(shards[1])["lfs"]["oid"]).unlink()
    user.start()
    assert [len(hub.ranges_asked(name)) for name in shards] == [1, 2, 1]


def test_dummy_weights_need_no_download_of_weights(user):
    user.start("--load-format", "dummy")
    assert set(user.snapshot()) == SMALL_FILES
    user.start()
    assert WEIGHTS in user.snapshot()


def test_another_programs_partial_snapshot_is_completed_at_its_own_commit(user, hub):
    user.start()
    (user.folder / "snapshots" / hub.revisions["main"] / "generation_config.json").unlink()
    hub.fail("/tree/", {"status": 404})
    assert "using the cached files" in user.start()
    hub.revisions["main"] = "b" * 40
    user.start()
    assert "generation_config.json" in user.snapshot()
    assert not (user.folder / "snapshots" / hub.revisions["main"]).exists()


def test_chat_templates_are_fetched(user, hub):
    hub.files |= CHAT_FILES | {"additional_chat_templates/rag.jinja": b"unused"}
    user.start()
    assert user.snapshot() == {n: hub.files[n] for n in [*SMALL_FILES, *CHAT_FILES, WEIGHTS]}
    hub.requests.clear()
    user.start()
    assert hub.requests == []


def test_a_cache_that_lacks_the_chat_templates_starts_offline_and_gains_them_online(user, hub):
    user.start()
    shutil.rmtree(user.folder / ".no_exist")
    hub.files |= CHAT_FILES
    hub.requests.clear()
    User(user.binary, user.home, user.env | {"HF_HUB_OFFLINE": "1"}).start()
    assert hub.requests == []
    user.start()
    assert CHAT_FILES.items() <= user.snapshot().items()
    assert len(hub.ranges_asked(WEIGHTS)) == 0


def test_a_revision_has_its_own_snapshot_and_shares_blobs(user, hub):
    user.start()
    hub.revisions["refs/pr/1"] = "b" * 40
    hub.files["config.json"] += b"\n"
    user.start("--revision", "refs/pr/1")
    assert user.snapshot("refs/pr/1")["config.json"] == user.snapshot()["config.json"] + b"\n"
    assert len(hub.ranges_asked(WEIGHTS)) == 1


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HF_HUB_CACHE", ""),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_the_cache_is_where_huggingface_hub_keeps_it(user, variable, below):
    user.env |= {"HF_HOME": "", variable: str(user.home)}
    user.start()
    assert (user.home / below / "models--org--tiny/refs/main").is_file()


def test_a_cut_transfer_resumes_and_a_busy_hub_is_asked_again(user, hub):
    hub.fail("/revision/", {"status": 429, "headers": {"Retry-After": "1"}})
    hub.fail(WEIGHTS, {"cut_at": CUT}, {"status": 503}, {"cut_at": CUT})
    assert "429; trying again in 1.0 s" in user.start()
    assert hub.ranges_asked(WEIGHTS) == [None, *(f"bytes={n * CUT}-" for n in (1, 1, 2))]
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


def test_a_slow_transfer_goes_on_and_one_that_stalls_is_resumed(user, hub):
    user.env["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    hub.fail("/tokenizer.json", {"spread_over_s": 2})
    hub.fail(WEIGHTS, {"cut_at": 0, "hold": threading.Event()})
    assert "too slow" in user.start()
    assert hub.ranges_asked("tokenizer.json") == [None]
    assert len(hub.ranges_asked(WEIGHTS)) == 2
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


def test_a_hub_that_cannot_resume_starts_over(user, hub):
    hub.fail(WEIGHTS, {"cut_at": CUT}, {"status": 200, "body": hub.files[WEIGHTS], "headers": {}})
    user.start()
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


def test_bytes_from_the_wrong_place_are_not_kept(user, hub):
    hub.fail(WEIGHTS, {"cut_at": CUT}, {"headers": {"Content-Range": "bytes 0-1/2"}})
    assert "did not resume" in user.refusal()
    assert user.partial_bytes() == CUT


def test_a_killed_download_resumes(user, hub):
    hub.fail(WEIGHTS, {"cut_at": CUT, "hold": threading.Event()})
    with user.launch():
        wait_until(lambda: user.partial_bytes() == CUT)
    user.start()
    assert hub.ranges_asked(WEIGHTS) == [None, f"bytes={CUT}-"]
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


def read_until(lines, part):
    assert part in next(line for line in lines if part in line or "listening" in line)


def test_two_processes_share_one_download(user, hub):
    hold = threading.Event()
    hub.fail(WEIGHTS, {"cut_at": CUT, "hold": hold})
    with user.launch() as first:
        wait_until(lambda: user.partial_bytes() == CUT)
        with user.launch() as second:
            read_until(second.stderr, "waiting for another process")
            hold.set()
            read_until(first.stderr, "listening")
            read_until(second.stderr, "listening")
    assert hub.ranges_asked(WEIGHTS) == [None]


def test_a_terminal_gets_a_bar(user):
    ours, theirs = pty.openpty()
    with open(ours) as terminal, user.launch(stderr=theirs):
        os.close(theirs)
        read_until(terminal, "#] 100%")


@pytest.mark.parametrize("announce_length", [True, False])
@pytest.mark.parametrize("excess", [-1, 1])
def test_a_file_of_the_wrong_size_is_not_kept(user, hub, excess, announce_length):
    body = bytes(len(hub.files[WEIGHTS]) + excess)
    hub.fail(WEIGHTS, {"body": body, "announce_length": announce_length})
    assert f"{WEIGHTS}: the hub did not send the {len(hub.files[WEIGHTS])} bytes" in user.refusal()
    user.start()
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_nowhere_else(user, hub, source):
    user.home.mkdir()
    (user.home / "token").write_text(TOKEN + "\n" if source == "file" else "overridden")
    user.env["HF_TOKEN"] = TOKEN if source == "variable" else ""
    with running_hub(hub.files) as storage:
        path = f"/{MODEL}/resolve/moved/{WEIGHTS}"
        moves = [{"status": 302, "headers": {"Location": to}} for to in (path, storage.url + path)]
        hub.fail(WEIGHTS, *moves, *moves)
        storage.fail(WEIGHTS, {"cut_at": CUT})
        assert TOKEN not in user.start()
    assert {headers["Authorization"] for _, headers in hub.requests} == {f"Bearer {TOKEN}"}
    assert [headers["Authorization"] for _, headers in storage.requests] == [None, None]
    assert user.snapshot()[WEIGHTS] == hub.files[WEIGHTS]


def test_the_token_does_not_follow_to_another_host_on_the_same_port(user, hub):
    user.env["HF_TOKEN"] = TOKEN
    with running_hub(hub.files, ("127.0.0.2", hub.server_port)) as storage:
        moved = f"{storage.url}/{MODEL}/resolve/moved/{WEIGHTS}"
        hub.fail(WEIGHTS, {"status": 302, "headers": {"Location": moved}})
        user.start()
    assert [headers["Authorization"] for _, headers in storage.requests] == [None]


def test_endless_redirects_are_given_up(user, hub):
    again = {"status": 302, "headers": {"Location": f"/{MODEL}/resolve/again/{WEIGHTS}"}}
    hub.fail(WEIGHTS, *[again] * 20)
    assert "redirects" in user.refusal()


def test_a_token_cannot_add_a_header(user, hub):
    user.env["HF_TOKEN"] = TOKEN + "\r\nX-Other: 1"
    assert "HF_TOKEN does not hold a token" in user.refusal()
    assert hub.requests == []


def test_a_redirect_cannot_read_a_local_file(user, hub, tiny_llama):
    hub.fail(WEIGHTS, {"status": 302, "headers": {"Location": (tiny_llama / WEIGHTS).as_uri()}})
    assert "the transfer failed" in user.refusal()


@pytest.mark.parametrize("hostile", ["commit", "etag", "shard", "revision"])
def test_no_name_leads_out_of_the_cache(user, hub, shards, hostile):
    escape = "../../../../escaped"
    if hostile == "commit":
        hub.revisions["main"] = escape.ljust(40, "d")
    elif hostile == "etag":
        hub.overrides[shards[0]] = {"lfs": {"oid": escape.ljust(64, "d")}}
    elif hostile == "shard":
        hub.files |= {escape: b"x", INDEX: json.dumps({"weight_map": {"w": escape}}).encode()}
    hub.revisions[escape] = "b" * 40
    line = user.refusal(MODEL, "--revision", escape if hostile == "revision" else "main")
    assert re.search("no valid|not a file in this folder|not a branch", line)
    assert list(user.home.parent.rglob("escaped*")) == []


@pytest.mark.parametrize("missing", ["config.json", "tokenizer.json", WEIGHTS])
def test_a_model_that_lacks_a_file_is_refused_before_any_download(user, hub, missing):
    del hub.files[missing]
    assert f"the model has no {missing}" in user.refusal()
    assert not any("/resolve/" in path for path, _ in hub.requests)


def test_a_missing_shard_is_noticed_before_any_is_fetched(user, hub, shards):
    del hub.files[shards[-1]]
    assert f"the model has no {shards[-1]}" in user.refusal()
    assert not any(hub.ranges_asked(name) for name in shards)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("config.json", {"model_type": "mamba", "architectures": ["Mamba"]}, "amba"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "Lowercase"),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights(user, hub, name, changes, cause):
    hub.files[name] = json.dumps(json.loads(hub.files[name]) | changes).encode()
    assert cause in user.refusal()
    assert hub.ranges_asked(WEIGHTS) == []


def test_a_model_too_large_for_the_disk_is_refused_before_its_weights(user, hub):
    hub.overrides[WEIGHTS] = {"size": 1 << 50}
    assert "GB free" in user.refusal()
    assert hub.ranges_asked(WEIGHTS) == []


def test_a_gated_model_says_what_to_do(user, hub):
    hub.fail("/resolve/", {"status": 401, "headers": {"X-Error-Code": "GatedRepo"}})
    assert "gated: accept its terms on the hub, and set HF_TOKEN" in user.refusal()


def test_a_gated_model_is_known_by_its_masked_hashes(user, hub):
    hub.overrides["model.safetensors"] = {"lfs": {"oid": "*" * 64}}
    assert "gated: accept its terms on the hub, and set HF_TOKEN" in user.refusal()


def test_an_unknown_model_or_revision_is_named(user):
    assert "org/other: no such folder, and no such model on the hub" in user.refusal("org/other")
    assert "no such revision" in user.refusal(MODEL, "--revision", "v9")
    assert not user.home.exists()


def test_a_mistyped_path_is_not_sent_to_the_hub(user, hub, tiny_llama):
    for path in ["./missing", str(user.home / "missing"), "models/org/missing"]:
        assert user.refusal(path).endswith(f"{path}: no such folder")
    assert "give the folder" in user.refusal(str(tiny_llama / WEIGHTS))
    assert hub.requests == []


def test_offline_mode_uses_the_cache_alone(user, hub):
    user.env["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE is set" in user.refusal()
    assert hub.requests == []


def test_an_unreachable_hub_is_reported(user):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        user.env["HF_ENDPOINT"] = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert "cannot reach the hub" in user.refusal()
