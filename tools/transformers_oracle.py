"""Logprobs as transformers computes them: what sluice's accuracy is measured against."""

import gc
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging
from transformers.utils.quantization_config import Mxfp4Config


def load(checkpoint: str, dtype: torch.dtype, device: str) -> Any:
    """MXFP4 is dequantised, which is exact. `device` is a device_map of transformers."""
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    options: dict[str, Any] = {} if device == "cpu" else {"device_map": device}
    quantisation = getattr(AutoConfig.from_pretrained(checkpoint), "quantization_config", None)
    if quantisation and quantisation.get("quant_method") == "mxfp4":
        options["quantization_config"] = Mxfp4Config(dequantize=True)
    return AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype, **options)


def score(
    checkpoint: str, dtype: torch.dtype, texts: Sequence[Sequence[int]], device: str = "cpu"
) -> list[list[float]]:
    """The logprob of every token but the first of each text, in one teacher-forced pass each."""
    gc.collect()  # an earlier model may still hold the memory
    torch.cuda.empty_cache()
    model = load(checkpoint, dtype, device)
    scores = []
    for text in texts:
        tokens = torch.tensor(text, device=model.device)
        with torch.inference_mode():
            logits = model(tokens[None, :-1], use_cache=False).logits[0].to(model.device)
        scores.append(logits.float().log_softmax(-1).gather(1, tokens[1:, None])[:, 0].tolist())
    return scores
