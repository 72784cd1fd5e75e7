"""Times sluice's Jinja against jinja2 as transformers sets it up, and checks their results.

python tools/bench_templates.py TEMPLATE.jinja...
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from transformers.utils import chat_template_utils

ROUNDS = 5  # as in template_bench.c
SIZES = [(20, 400), (2000, 400), (2000, 20_000)]  # messages, and characters in each that has text
SENTENCE = 'The café says "yes", it is open.\n'
PARAMETERS = {"type": "object", "properties": {"place": {"type": "string", "description": "Where"}}}
TOOL = {"name": "look_up", "description": "Finds a place", "parameters": PARAMETERS}


def tool_loop(message_count: int, length: int) -> dict[str, Any]:
    text = (SENTENCE * length)[:length]
    messages: list[dict[str, Any]] = []
    while len(messages) < message_count:
        call_id = f"{len(messages):09}"
        function = {"name": "look_up", "arguments": {"place": "café"}}
        call = {"id": call_id, "type": "function", "function": function}
        messages += [
            {"role": "user", "content": text},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": text},
            {"role": "assistant", "content": text},
        ]
    tools = [{"type": "function", "function": TOOL}]
    return {"messages": messages, "tools": tools, "bos_token": "<s>", "eos_token": "</s>"}


def time_jinja2(source: str, variables: dict[str, Any]) -> tuple[float, str]:
    template = chat_template_utils._compile_jinja_template(source)
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        text = template.render(variables)
        times.append(time.process_time() - start)
    return min(times), text


def table_cell(binary: Path, path: Path, variables: dict[str, Any]) -> str:
    source = path.read_text()
    output = subprocess.check_output(binary, input=json.dumps([source, variables]).encode())
    seconds, text = output.decode().split("\n", 1)
    their_seconds, their_text = time_jinja2(source, variables)
    if text != their_text:
        sys.exit(f"{path}: the results differ")
    return f"{float(seconds) * 1000:.3g} ms ({their_seconds / float(seconds):.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", type=Path, nargs="+")
    parser.add_argument("--binary", type=Path, default=Path("build/test/bin/template_bench"))
    arguments = parser.parse_args()

    print("| Template |", " | ".join(f"{count} x {length}" for count, length in SIZES), "|")
    print("|---" * (1 + len(SIZES)) + "|")
    for path in arguments.templates:
        cells = [table_cell(arguments.binary, path, tool_loop(*size)) for size in SIZES]
        print("|", " | ".join([path.stem, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
