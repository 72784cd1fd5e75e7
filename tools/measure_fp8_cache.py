"""What an fp8 cache costs a model in accuracy, with no GPU (needs torch and transformers).

transformers scores English prose in fp32 twice. Keys (after RoPE) and values are rounded to bf16,
as in sluice's cache, and the second time on to E4M3 in full-attention layers, as its kernels do.
"""

import argparse
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoTokenizer, DynamicCache
from transformers_oracle import load

FP8 = torch.float8_e4m3fn
TOPICS = ("specialnames", "compound")  # long pages of the prose that comes with Python


def log_probabilities(model: Any, tokens: torch.Tensor, as_fp8: bool) -> torch.Tensor:
    cache: Any = DynamicCache(config=model.config)
    store = cache.update

    def rounded(values: torch.Tensor, layer: int) -> torch.Tensor:
        values = values.bfloat16().float()
        if not as_fp8 or cache.is_sliding[layer]:
            return values
        return values.clamp(torch.finfo(FP8).min, torch.finfo(FP8).max).to(FP8).float()

    def update(keys: torch.Tensor, values: torch.Tensor, layer: int, **rest: Any) -> Any:
        return store(rounded(keys, layer), rounded(values, layer), layer, **rest)

    cache.update = update
    logits: torch.Tensor = model(tokens[None, :-1], cache=cache).logits[0]
    return logits.log_softmax(-1)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder or a Hugging Face name")
    parser.add_argument("--tokens", type=int, default=1024, help="of each of two texts")
    arguments = parser.parse_args()
    model = load(arguments.checkpoint, torch.float32, "cpu")
    tokenizer = AutoTokenizer.from_pretrained(arguments.checkpoint)

    columns = []
    for topic in TOPICS:
        ids = tokenizer(" ".join(topics[topic].split()), verbose=False)["input_ids"]
        tokens = torch.tensor(ids[: arguments.tokens + 1])
        bf16, fp8 = (log_probabilities(model, tokens, as_fp8) for as_fp8 in (False, True))
        chosen = [each.gather(1, tokens[1:, None])[:, 0] for each in (bf16, fp8)]
        divergence = (bf16.exp() * (bf16 - fp8)).sum(-1)
        columns.append(torch.stack([*chosen, divergence, bf16.argmax(-1) == fp8.argmax(-1)]))
    bf16, fp8, divergence, agrees = torch.cat(columns, 1)
    change = (fp8 - bf16).abs()
    print(f"{len(change)} tokens")
    print(f"perplexity: {(-bf16.mean()).exp():.3f} with bf16, {(-fp8.mean()).exp():.3f} with fp8")
    print(f"mean KL divergence: {divergence.mean():.4f} nats")
    print(f"the same likeliest token: {agrees.mean():.1%}")
    print(f"change of a logprob: median {change.median():.4f}, p99 {change.quantile(0.99):.3f}")


if __name__ == "__main__":
    main()
