"""Runs `sluice bench` for the tests."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sluice_server import PATIENCE_S, environment

SMALL = ("--num-prompts=3", "--random-input-len=8", "--random-output-len=4")


@dataclass
class Bench:
    binary: Path
    folder: Path

    def start(self, server, *options, **variables):
        """Later options override the small load."""
        command = [self.binary, "bench", "--base-url", server.url, "--result-filename=out.json"]
        return subprocess.Popen(
            [*command, *SMALL, *map(str, options)],
            cwd=self.folder,
            env=environment({"OPENAI_API_KEY": ""} | variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, process, status):
        self.output = process.communicate(timeout=PATIENCE_S)[0]
        assert process.returncode == status, self.output
        assert "Sanitizer" not in self.output  # whose exit status is also 1

    def result(self):
        return json.loads((self.folder / "out.json").read_text())

    def __call__(self, server, *options, status=0, **variables):
        self.finish(self.start(server, *options, **variables), status)
        return self.result()

    def complaint(self, server, *options, status=1):
        self.finish(self.start(server, *options), status)
        [line] = self.output.splitlines()
        return line
