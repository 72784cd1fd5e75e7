"""Checks that sluice renders each chat template in a folder byte for byte as transformers does.

python tools/compare_templates.py FOLDER --binary path/to/sluice
"""

import argparse
import copy
import itertools
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sluice_server import RequestError, Server, serve
from template_cases import CALL_CASE, CASES, Case, Message, assistant, joined, user
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.utils.chat_template_utils import render_jinja_template

TINY_CONFIG = Path(__file__).parent.parent / "tests/fixtures/tiny-llama/config.json"
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
CONTEXT_TOKENS = 32768
SHOWN_CHARACTERS = 60
# Of each template's cases. One that is only for tools refuses all that have none.
RENDERED_SHARE_MIN = 0.4
ALL_RENDERED_SHARE_MIN = 0.9


def write_model(folder: Path) -> None:
    """A model for dummy weights, whose tokens are bytes."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(SPECIAL_TOKENS.values()))
    backend.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS))
    config = json.loads(TINY_CONFIG.read_text()) | {"max_position_embeddings": CONTEXT_TOKENS}
    (folder / "config.json").write_text(json.dumps(config))


def with_parsed_arguments(messages: list[Message]) -> list[Message]:
    messages = copy.deepcopy(messages)
    for message in messages:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def with_null_content(messages: list[Message]) -> list[Message]:
    return [m | {"content": m["content"] or None} if "tool_calls" in m else m for m in messages]


def with_calls_as_text(messages: list[Message]) -> list[Message]:
    def write(name: str, arguments: str) -> str:
        return f'{{"name": "{name}", "parameters": {arguments}}}'

    def rewrite(message: Message) -> Message:
        calls = [write(**call["function"]) for call in message["tool_calls"]]
        return assistant("\n".join(filter(None, [message["content"], *calls])))

    return [rewrite(m) if "tool_calls" in m else m for m in messages]


def with_results_as_user(messages: list[Message]) -> list[Message]:
    return [user(m["content"]) if m["role"] == "tool" else m for m in messages]


def with_turns_joined(messages: list[Message]) -> list[Message]:
    turns = []
    for role, group in itertools.groupby(messages, lambda message: message["role"]):
        run = list(group)
        if role in ("user", "assistant") and not any("tool_calls" in m for m in run):
            run = [run[0] | {"content": joined(*(m["content"] for m in run))}]
        turns += run
    return turns


def holds_in_order(prompt: str, marks: list[str]) -> bool:
    return re.search(".*".join(map(re.escape, marks)), prompt, re.DOTALL) is not None


def faithfulness(prompt: str | None, case: Case) -> int:
    return -1 if prompt is None else sum(holds_in_order(prompt, marks) for marks in case.marks)


@dataclass
class Reference:
    """What transformers makes of a template. A prompt of None is a refusal."""

    template: str

    def render(self, case: Case, messages: list[Message]) -> str | None:
        """One level below apply_chat_template(), which would drop a null content."""
        variables: dict[str, Any] = {
            "tools": case.tools,
            "add_generation_prompt": case.add_generation_prompt,
            **SPECIAL_TOKENS,
            **case.variables,
        }
        try:
            rendered = render_jinja_template([messages], chat_template=self.template, **variables)
        except Exception:  # a template may fail in any way that Python can
            return None
        return rendered[0][0]

    def renderings(self, case: Case, messages: list[Message]) -> Iterator[str | None]:
        yield self.render(case, with_parsed_arguments(messages))
        yield self.render(case, messages)
        yield self.render(case, with_null_content(messages))

    def shows_calls(self) -> bool:
        prompts = self.renderings(CALL_CASE, CALL_CASE.messages)
        return any(holds_in_order(prompt or "", CALL_CASE.marks[0]) for prompt in prompts)

    def prompts(self, case: Case) -> Iterator[str | None]:
        """The usual rendering, then those of each reshaping."""
        shapes = [case.messages, *case.fallbacks]
        is_refused = all(prompt is None for prompt in self.renderings(case, case.messages))
        if case.tools and is_refused and not self.shows_calls():
            as_text = [with_calls_as_text(shape) for shape in shapes]
            shapes = [case.messages, *as_text, *map(with_results_as_user, as_text)]
        for messages in shapes:
            yield from self.renderings(case, messages)
            yield from self.renderings(case, with_turns_joined(messages))

    def expect(self, case: Case) -> tuple[str | None, str]:
        """The prompt, and how it came about. The conversation is reshaped only if that keeps what
        the template would otherwise lose."""
        prompts = list(self.prompts(case))
        best = max(prompts, key=lambda prompt: faithfulness(prompt, case))
        if best is None:
            return None, "refused"
        return best, "same" if best == prompts[0] else "reshaped"


def ask(server: Server, case: Case) -> str | RequestError:
    request = {
        "messages": case.messages,
        "tools": case.tools,
        "chat_template_kwargs": case.variables,
        "add_generation_prompt": case.add_generation_prompt,
    }
    try:
        tokens = server.post("/tokenize", request)["tokens"]
    except RequestError as refusal:
        if refusal.status != 400:
            raise
        return refusal
    return str(server.post("/detokenize", {"tokens": tokens})["prompt"])


def describe_mismatch(got: str | RequestError, want: str | None) -> str | None:
    if isinstance(got, RequestError):
        return None if want is None else f"refused with {got}"
    if want is None:
        return "rendered, but transformers refuses"
    if got == want:
        return None
    same = len(os.path.commonprefix([got, want]))
    shown = slice(max(0, same - SHOWN_CHARACTERS), same + SHOWN_CHARACTERS)
    return f"{got[shown]!r}, not {want[shown]!r}"


def compare(server: Server, reference: Reference) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for case in CASES:
        earlier, _ = reference.expect(case)  # some prompts hold the date, which may change now
        got = ask(server, case)
        want, outcome = reference.expect(case)
        if describe_mismatch(got, earlier) and (mismatch := describe_mismatch(got, want)):
            print(f"  {case.name}: {mismatch}")
            outcome = "wrong"
        outcomes[outcome] += 1
    return outcomes


def passes(outcomes: Counter[str], rendered_share_min: float) -> bool:
    rendered = outcomes["same"] + outcomes["reshaped"]
    return outcomes["wrong"] == 0 and rendered >= rendered_share_min * outcomes.total() > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the templates, as NAME.jinja")
    parser.add_argument("--binary", type=Path, default=Path("build/test/bin/sluice"))
    arguments = parser.parse_args()

    total: Counter[str] = Counter()
    failed = []
    with tempfile.TemporaryDirectory() as model:
        write_model(Path(model))
        for path in sorted(arguments.folder.glob("*.jinja")):
            options = ["--load-format", "dummy", "--chat-template", str(path)]
            with serve(arguments.binary, model, *options) as server:
                outcomes = compare(server, Reference(path.read_text("utf-8")))
            print(f"{path.stem}: {dict(outcomes)}")
            total += outcomes
            if not passes(outcomes, RENDERED_SHARE_MIN):
                failed.append(path.stem)
    print(f"in all: {dict(total)}; templates that failed: {', '.join(failed) or 'none'}")
    if failed or not passes(total, ALL_RENDERED_SHARE_MIN):
        sys.exit("some prompts differ, or too few were rendered")


if __name__ == "__main__":
    main()
