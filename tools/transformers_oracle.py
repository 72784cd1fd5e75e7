"""Logprobs as transformers computes them: what sluice's accuracy is measured against."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging


def score(checkpoint: str, dtype: torch.dtype, texts: Sequence[Sequence[int]]) -> list[list[float]]:
    """The logprob of every token but the first of each text, in one teacher-forced pass each."""
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype)
    scores = []
    for text in texts:
        tokens = torch.tensor(text)
        with torch.inference_mode():
            logits = model(tokens[None, :-1], use_cache=False).logits[0]
        scores.append(logits.float().log_softmax(-1).gather(1, tokens[1:, None])[:, 0].tolist())
    return scores
