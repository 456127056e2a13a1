"""Takes a loaded model's fingerprint."""

from typing import Any

import numpy as np

from ..probe.fingerprint import Fingerprint, digest

_SAMPLES_PER_TENSOR = 32


def take_fingerprint(module: Any, tokenizer: Any) -> Fingerprint:
    layout, samples = [], []
    for parameter in module.parameters():
        is_plain = type(parameter.data).__name__ == "Tensor"
        is_quantised = not (is_plain and parameter.is_floating_point() and parameter.element_size() >= 2)
        layout.append([*parameter.shape, *([type(parameter).__name__, str(parameter.dtype)] if is_quantised else [])])
        if is_plain and not parameter.is_meta and parameter.numel():
            places = np.linspace(0, parameter.numel() - 1, _SAMPLES_PER_TENSOR).astype(np.int64).tolist()
            samples.append(parameter.detach().reshape(-1)[places].float().cpu().numpy())
        else:
            samples.append(np.full(_SAMPLES_PER_TENSOR, np.nan, np.float32))
    digests = {
        "architecture": digest(layout),
        "tokenizer": digest(tokenizer.get_vocab()),
        "chat_template": digest(tokenizer.chat_template),
    }
    return Fingerprint(digests, np.concatenate(samples))
