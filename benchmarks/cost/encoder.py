"""The peer for speed: a random-weight token classifier of ModernBERT-base's shape, which is what LettuceDetect runs."""

from typing import Any

import torch
from transformers import AutoModelForTokenClassification, ModernBertConfig


def random_encoder(device: torch.device, dtype: torch.dtype) -> Any:
    """Return the encoder. The defaults of its configuration are ModernBERT-base's shape."""
    with device:
        return AutoModelForTokenClassification.from_config(ModernBertConfig(), dtype=dtype).eval()


@torch.inference_mode()
def classify(encoder: Any, tokens: int) -> torch.Tensor:
    """Return the logits of so many random tokens."""
    ids = torch.randint(encoder.config.vocab_size, (1, tokens), device=encoder.device)
    return encoder(input_ids=ids).logits[0].cpu()
