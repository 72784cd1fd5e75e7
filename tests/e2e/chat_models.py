"""Tiny chat models with random weights, one for each form of reply, and scripts for them to say."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from sluice_server import Server, serve

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEMPLATES = Path(__file__).parent / "templates"

HARMONY = ["return", "call", "start", "end", "message", "channel", "constrain"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]


@dataclass(frozen=True)
class Form:
    shape: str
    template: str | None
    special: list[str]  # the first ends a turn
    added: list[str]


FORMS = {
    "harmony": Form("tiny-gpt-oss", None, [f"<|{name}|>" for name in HARMONY], []),
    "tagged": Form("tiny-llama", "tagged", ["<|im_end|>", "<|im_start|>"], TAGS),
    # The same tags, for which this tokenizer has no tokens.
    "spelled": Form("tiny-llama", "tagged", ["<|im_end|>", "<|im_start|>"], []),
    "bare": Form("tiny-llama", "bare", ["<|eot|>", "<|header|>", "<|python_tag|>", "<|bos|>"], []),
}


def forms(*names: str) -> pytest.MarkDecorator:
    """Limits the `actor` fixture to these."""
    return pytest.mark.parametrize("actor", names, indirect=True)


def write_chat_model(name: str, folder: Path) -> Path:
    """To be served with --load-format=dummy."""
    form = FORMS[name]
    tokenizer = json.loads((FIXTURES / "tiny-llama/tokenizer.json").read_text())
    first = len(tokenizer["model"]["vocab"])
    tokenizer["post_processor"] = None
    tokenizer["added_tokens"] = [
        tokenizer["added_tokens"][0] | {"id": id_, "content": text, "special": text in form.special}
        for id_, text in enumerate(form.special + form.added, first)
    ]
    config = json.loads((FIXTURES / form.shape / "config.json").read_text())
    config |= {"eos_token_id": first, "bos_token_id": None, "max_position_embeddings": 16384}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    names = {"eos_token": form.special[0], "bos_token": form.special[-1]}
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    if form.template:
        template = (TEMPLATES / f"{form.template}.jinja").read_text()
        (folder / "chat_template.jinja").write_text(template)
    return folder


@dataclass
class Actor:
    """A server whose model says what it is told to, as far as a grammar lets it."""

    server: Server
    script: Path
    form: str

    def tokens(self, text: str) -> list[int]:
        return self.server.post("/tokenize", {"prompt": text})["tokens"]

    def will_say(self, *parts: str, end: bool = True) -> int:
        """Each part is tokenized alone, so a tag that is cut in two is ordinary text. Returns the
        count of tokens."""
        ending = FORMS[self.form].special[:1] if end else []
        tokens = [token for part in (*parts, *ending) for token in self.tokens(part)]
        self.script.write_bytes(struct.pack(f"={len(tokens)}I", *tokens))
        return len(tokens)

    def will_write(self, reasoning: str = "", text: str = "", calls: tuple = ()) -> int:
        """A sound reply in the model's form, where a call is a name and JSON."""
        if self.form == "harmony":
            headers = [("analysis", reasoning), ("commentary" if calls else "final", text)]
            headers += [(f"commentary to=functions.{n} <|constrain|>json", a) for n, a in calls]
            messages = [f"<|channel|>{head}<|message|>{body}" for head, body in headers if body]
            said = "<|end|><|start|>assistant".join(messages)
            return self.will_say(said + ("<|call|>" if calls else "<|return|>"), end=False)
        if self.form == "bare":
            written = [f'{{"name": "{n}", "parameters": {a}}}' for n, a in calls]
            return self.will_say("; ".join(written) or text)
        tagged = [
            f'<tool_call>\n{{"name": "{n}", "arguments": {a}}}\n</tool_call>' for n, a in calls
        ]
        thought = f"<think>\n{reasoning}\n</think>\n\n" if reasoning else ""
        return self.will_say(thought + "\n".join(filter(None, [text, *tagged])))

    def chat(self, **fields: object) -> dict:
        """The first choice."""
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2000} | fields
        return self.server.post("/v1/chat/completions", body)["choices"][0]

    def prompt(self, **fields: object) -> str:
        tokens = self.server.post("/tokenize", fields)["tokens"]
        return self.server.post("/detokenize", {"tokens": tokens})["prompt"]


@contextmanager
def act(binary: Path, form: str, folder: Path, *options: str) -> Iterator[Actor]:
    model = write_chat_model(form, folder / form)
    script = model / "script"
    script.touch()
    options += ("--load-format=dummy", "--device=cpu", "--threads=1", "--served-model-name=tiny")
    options += ("--kv-cache-memory-bytes=128M",)
    scripted = binary.with_name("sluice-scripted")
    with serve(scripted, model, *options, env={"SCRIPT_FILE": str(script)}) as server:
        yield Actor(server, script, form)


def tool(name: str, **properties: object) -> dict:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "parameters": parameters | {"additionalProperties": False}}


WEATHER = tool("weather", city={"type": "string", "maxLength": 12})
CLOCK = tool("clock")
CHAT_TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
RESPONSES_TOOLS = [{"type": "function"} | function for function in (WEATHER, CLOCK)]
MESSAGES_TOOLS = [{"name": f["name"], "input_schema": f["parameters"]} for f in (WEATHER, CLOCK)]
PARIS = ("weather", '{"city": "Paris"}')


def calls_of(choice: dict) -> list[tuple[str, str]]:
    calls = choice["message"].get("tool_calls", [])
    return [(call["function"]["name"], call["function"]["arguments"]) for call in calls]
