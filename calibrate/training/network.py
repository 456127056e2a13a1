"""The checker as a trainable network: a peft adapter on a twin of the model, and the token head."""

import copy
import threading
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from transformers import DynamicCache
from transformers.pytorch_utils import Conv1D

from featuregap_rag.engine.checking.head import TokenHead
from featuregap_rag.engine.model import LanguageModel, decoder_layers
from featuregap_rag.engine.pass_state import EnoughLayers
from featuregap_rag.engine.twin import twin_of
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.choice import revision_for
from featuregap_rag.signals.checker import MEASURE_COUNT

from .batches import Batch

_RANK = 16
_SCALING = 2.0
# As shares of the model's depth: where the adapter starts, and the two layers that the head reads.
_FIRST_LAYER = 6 / 28
_READ_LAYERS = (14 / 28, 18 / 28)
_MISS_LEAD = 1.5  # log-odds; a claim's run higher than a reply's, as they add up over its tokens
_FIRST_BIAS = -4.0  # a claim of twenty tokens starts out as likelier right than wrong


def load_for_training(model: Any, tokenizer: Any = None, device: str | None = None, dtype: Any = None) -> LanguageModel:
    return LanguageModel.load(model, tokenizer, device, dtype, revision_for(model, None), for_training=True)


class CheckerNetwork:
    """It shares the model's weights, which stay frozen, and leaves the model without an adapter."""

    def __init__(self, model: LanguageModel) -> None:
        depth = len(model.layers)
        self._device = model.device
        self._read_layers = tuple(max(round(depth * share) - 1, 0) for share in _READ_LAYERS)
        self._plain = _frozen_twin(model)
        self._adapted = _frozen_twin(model)
        self._layers = decoder_layers(self._adapted, depth)
        matrices = [
            module
            for layer in self._layers[round(depth * _FIRST_LAYER) : self._read_layers[-1] + 1]
            for module in layer.modules()
            if isinstance(module, torch.nn.Linear | Conv1D)
        ]
        names = [name for name, module in self._adapted.named_modules() if module in matrices]
        settings = LoraConfig(
            r=_RANK,
            lora_alpha=round(_RANK * _SCALING),
            target_modules=names,
            fan_in_fan_out=isinstance(matrices[0], Conv1D),
        )
        inject_adapter_in_model(settings, self._adapted)
        self.adapter = torch.nn.ParameterDict()
        for name, module in self._layers.named_modules():
            if isinstance(module, LoraLayer):
                self.adapter[f"{name}/down".replace(".", "/")] = module.lora_A["default"].float().weight
                self.adapter[f"{name}/up".replace(".", "/")] = module.lora_B["default"].float().weight
        self.head = TokenHead(len(self._read_layers) * model.config.hidden_size).to(self._device)
        torch.nn.init.constant_(self.head.direct.bias, _FIRST_BIAS)

    @torch.no_grad()
    def read_context(self, ids: list[int]) -> DynamicCache:
        """Return the context's keys and values, without the adapter. It may run beside a step, on another thread."""
        cache = DynamicCache()
        self._run(self._plain, ids, {"cache": cache})
        return cache

    def judge(self, batch: Batch, context: DynamicCache) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the scored tokens' log-odds of a fault, and each answer's log-probabilities of the kinds of reply."""
        states = self.states(batch, context)
        return self.head.faults(states[batch.scored], self.measures(batch)), self.head.replies(states[batch.ends])

    def measures(self, batch: Batch) -> torch.Tensor:
        rows = np.concatenate([np.zeros((0, MEASURE_COUNT), np.float32), *batch.measures])
        return torch.from_numpy(rows).to(self._device)

    def states(self, batch: Batch, context: DynamicCache) -> torch.Tensor:
        """Return the states of the tree's tokens, as (token, layer, width)."""
        sees = torch.eye(len(batch.ids), dtype=torch.bool)
        for token, parent in enumerate(batch.parents):
            if parent >= 0:
                sees[token] |= sees[parent]
        sees = torch.nn.functional.pad(sees, (len(batch.context_ids), 0), value=True).to(self._device)
        positions = sees.sum(1) - 1
        cache = copy.deepcopy(context)
        dtype = self._adapted.dtype
        mask = torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)
        inputs = {"attention_mask": mask[None, None], "position_ids": positions[None], "cache": cache}
        return self._run(self._adapted, batch.ids, inputs)

    def frozen(self) -> Checker:
        """Return the weights as a probe stores them."""
        adapter = {}
        for name, weight in self.adapter.items():
            scaled = weight * _SCALING if name.endswith("up") else weight
            adapter[name.replace("/", ".")] = scaled.detach().cpu().numpy().astype(np.float16)
        head = {name: value.cpu().numpy().copy() for name, value in self.head.state_dict().items()}
        return Checker(self._read_layers, adapter, head, _MISS_LEAD)

    def _run(self, module: Any, ids: list[int], inputs: dict[str, Any]) -> torch.Tensor:
        """Run the model no further than the last layer that is read. Another thread may run it meanwhile."""
        states = {}
        thread = threading.get_ident()

        def keep(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
            if threading.get_ident() != thread:
                return
            states[layer] = (output[0] if isinstance(output, tuple) else output)[0]
            if layer == self._read_layers[-1]:
                raise EnoughLayers

        with ExitStack() as hooks, suppress(EnoughLayers):
            layers = decoder_layers(module, len(self._layers))
            for layer in set(self._read_layers):
                hooks.enter_context(layers[layer].register_forward_hook(partial(keep, layer)))
            module(input_ids=torch.tensor([ids], device=self._device), use_cache=True, **inputs)
        return torch.stack([states[layer] for layer in self._read_layers], 1)


def _frozen_twin(model: LanguageModel) -> Any:
    """Return a twin whose parameters share the model's memory but take no gradients."""
    attention = "sdpa" if model.config._attn_implementation == "sdpa" else "eager"
    twin = twin_of(model.module, attention).eval()
    for part in twin.modules():
        part._forward_hooks = part._forward_hooks.copy()  # twins would share them
        weights = part.named_parameters(recurse=False)
        part._parameters = part._parameters | {name: torch.nn.Parameter(weight.data, False) for name, weight in weights}
    return twin
