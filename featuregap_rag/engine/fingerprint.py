"""Takes a loaded model's fingerprint."""

from typing import Any

import numpy as np

from ..probe.fingerprint import Fingerprint, digest

_SAMPLES_PER_TENSOR = 32


def take_fingerprint(module: Any, tokenizer: Any) -> Fingerprint:
    """Return digests of the model's shapes, vocabulary and chat template, with a sample of its weights."""
    digests = {
        "architecture": digest([_layout(parameter) for parameter in module.parameters()]),
        "tokenizer": digest(tokenizer.get_vocab()),
        "chat_template": digest(tokenizer.chat_template),
    }
    return Fingerprint(digests, _sampled_weights(module))


def state_of(module: Any) -> tuple[bytes, list[str]]:
    """Return a value that changes when the model is trained, or one of its adapters is switched."""
    switches = []
    for part in module.modules():
        if hasattr(part, "adapter_layer_names"):  # one of peft's layers
            switches.append(repr((part.active_adapters, part.disable_adapters, getattr(part, "scaling", 0))))
    return _sampled_weights(module).tobytes(), switches


def _is_plain(parameter: Any) -> bool:
    return type(parameter.data).__name__ == "Tensor"


def _layout(parameter: Any) -> list[Any]:
    """Return the parameter's shape and, only if it is quantised, its type."""
    is_quantised = not (_is_plain(parameter) and parameter.is_floating_point() and parameter.element_size() >= 2)
    if is_quantised:
        return [*parameter.shape, type(parameter).__name__, str(parameter.dtype)]
    return list(parameter.shape)


def _sampled_weights(module: Any) -> np.ndarray:
    """Return evenly spaced values of every parameter, with NaN for those that cannot be read."""
    samples = []
    for parameter in module.parameters():
        if _is_plain(parameter) and not parameter.is_meta and parameter.numel():
            places = np.linspace(0, parameter.numel() - 1, _SAMPLES_PER_TENSOR).astype(np.int64).tolist()
            samples.append(parameter.detach().reshape(-1)[places].float().cpu().numpy())
        else:
            samples.append(np.full(_SAMPLES_PER_TENSOR, np.nan, np.float32))
    return np.concatenate(samples)
