"""The models and loads of tools/race.py."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Row:
    model: str  # the checkpoint's folder
    weights: str  # the GGUF file is MODEL-WEIGHTS.gguf
    clients: int
    prompt: int
    output: int
    requests: int
    shared: int = 0  # tokens before the prompt, the same in all requests

    @property
    def context(self) -> int:
        return self.shared + self.prompt + self.output

    @property
    def title(self) -> str:
        prompt = f"({self.shared} shared + {self.prompt})" if self.shared else self.prompt
        load = f"{self.clients} x {prompt} + {self.output}"
        count = f", {self.requests} requests" if self.requests > self.clients else ""
        return f"{self.model} {self.weights}, {load}{count}"

    def shrunk(self) -> "Row":
        """A load of moments, to warm a server up or to try it."""
        clients = min(self.clients, 2)
        shared = min(self.shared, 32)
        return replace(self, clients=clients, prompt=8, output=4, requests=clients, shared=shared)


ROWS = [
    Row("qwen3-0.6b", "bf16", clients=1, prompt=128, output=128, requests=3),
    Row("qwen3-0.6b", "bf16", clients=16, prompt=256, output=128, requests=32),
    Row("qwen3-0.6b", "bf16", clients=16, shared=2048, prompt=64, output=128, requests=32),
    Row("qwen3-0.6b", "bf16", clients=4, prompt=4096, output=128, requests=4),
    Row("smollm2-135m", "bf16", clients=16, prompt=256, output=128, requests=32),
    Row("gpt-oss-20b", "mxfp4", clients=1, prompt=64, output=64, requests=2),
    Row("gpt-oss-20b", "mxfp4", clients=8, prompt=128, output=64, requests=8),
    Row("qwen3-0.6b", "q8_0", clients=1, prompt=128, output=128, requests=3),
    Row("qwen3-0.6b", "q8_0", clients=16, prompt=256, output=128, requests=32),
]
