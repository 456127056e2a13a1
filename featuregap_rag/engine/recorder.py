"""One forward pass, keeping only the last positions of the layers that were asked for."""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch

from ..signals.trace import Needs
from .architecture import main_stream
from .model import LanguageModel
from .record import CURRENT, Record


class _EnoughLayers(Exception):
    """Ends a pass whose remaining layers nobody reads."""


def record_pass(model: LanguageModel, inputs: dict[str, Any], needs: Needs, positions: int) -> Record:
    """Hooks live for this call only, so a paused or abandoned generation leaves nothing on the model."""
    record = Record(needs, positions)
    last_layer = None if needs.logits else max(needs.state_layers)

    def keep(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        if CURRENT.get() is not record:
            return
        states = main_stream(output[0] if isinstance(output, tuple) else output, model.config)
        record.states[layer] = states[:, -positions:].clone()  # a view would keep the whole prompt alive
        if layer == last_layer:
            raise _EnoughLayers

    if "logits_to_keep" in model.arguments:
        inputs = {**inputs, "logits_to_keep": positions}
    with ExitStack() as stack, suppress(_EnoughLayers), torch.inference_mode():
        stack.callback(CURRENT.reset, CURRENT.set(record))
        for layer in needs.state_layers:
            stack.enter_context(model.layers[layer].register_forward_hook(partial(keep, layer)))
        output = model.module(**inputs)
        record.logits, record.cache = output.logits[:, -positions:], output.get("cache")
    return record
