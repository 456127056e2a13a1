"""A twin of the model, which shares its weights and hooks but attends through our function.

Transformers chooses attention by a name in the configuration, so the twin has its own, and the model stays as it is.
"""

import copy
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedConfig

from ..errors import FeatureGapError
from .architecture import attention_chunk
from .kernels import attend
from .pass_state import CURRENT_PASS, EnoughLayers, PassState
from .runs import AttentionSpec, Run

NAME = "featuregap"  # under which our attention is registered with Transformers


def can_be_twinned(module: Any) -> bool:
    """Return False where a compiled or patched `forward` would lead from the twin back to the original."""
    return not any(isinstance(vars(part).get("forward"), FunctionType) for part in module.modules())


def twin_of(module: Any, attention: str = NAME) -> Any:
    """Return a copy of the modules and their configuration that shares all else, and uses the named attention."""
    copied = PreTrainedConfig | torch.nn.Module | partial | MethodType  # Accelerate binds the last two to each module
    shared: dict[int, Any] = {}
    for part in module.modules():
        for name, value in vars(part).items():
            if name != "_modules" and not isinstance(value, copied):
                shared[id(value)] = value
    twin = copy.deepcopy(module, memo=shared)
    twin.set_attn_implementation(attention)
    return twin


def _mask(**arguments: Any) -> Any:
    """Return the usual mask for a solo pass. A shared pass has none, since each run attends to its own keys."""
    state = CURRENT_PASS.get()
    if arguments.get("local_size"):
        state.has_sliding_mask = True
    if state.is_solo:
        return AttentionMaskInterface()["sdpa"](**arguments)
    return None


def _attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, **options: Any
) -> tuple[torch.Tensor, None]:
    """Attend as Transformers asks, with tensors of (batch, head, position, width), and record the needed queries."""
    state = CURRENT_PASS.get()
    spec = _spec_of_call(state, module, query, options)
    state.attention_calls += 1
    softcap = options.get("softcap")
    sinks = options.get("s_aux")
    if state.layer in state.needs.attention_layers and not softcap and sinks is None:
        state.attention_specs[state.layer] = spec
        state.activations["queries", state.layer] = query[0].transpose(0, 1)[state.recorded.to(query.device)]
        if state.is_solo:
            state.runs[0].store(spec.slot, key[0], value[0])
    if state.is_solo:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    if attention_mask is not None:
        raise FeatureGapError(f"{type(module).__name__} makes a mask of its own, which a shared pass cannot apply")

    sizes = [len(run.steps) for run in state.runs]
    for run, keys, values in zip(state.runs, key[0].split(sizes, 1), value[0].split(sizes, 1), strict=True):
        if state.layer < run.depth:
            run.store(spec.slot, keys, values)
    if state.layer == state.depth - 1 and not len(state.recorded):
        raise EnoughLayers  # later tokens need only these keys and values

    output = query.new_zeros(sum(sizes), query.shape[1], value.shape[-1])
    outputs_by_run = output.transpose(0, 1).split(sizes, 1)
    for run, queries, run_output in zip(state.runs, query[0].split(sizes, 1), outputs_by_run, strict=True):
        first = _first_needed(run, state.layer)
        if first < len(run.steps):
            run_output[:, first:] = attend(
                queries[:, first:], *run.keys_and_values(spec.slot), spec.scaling, spec.window, softcap, sinks
            )
    return output[None], None


def _spec_of_call(state: PassState, module: Any, query: Any, options: dict[str, Any]) -> AttentionSpec:
    scaling = options.get("scaling") or query.shape[-1] ** -0.5
    chunk = attention_chunk(getattr(module, "config", None), state.layer)
    window = None
    if state.has_sliding_mask and not chunk:
        window = options.get("sliding_window") or state.windows.get(state.layer)
    return AttentionSpec(state.attention_calls, scaling, window, chunk)


def _first_needed(run: Run, layer: int) -> int:
    """Return the index of the run's first step whose output at this layer is read; past its steps if none is."""
    if layer < run.depth - 1:
        return 0
    if layer == run.depth - 1 and run.recorded:  # of a run's last layer, only the recorded tokens are read
        return run.recorded[0]
    return len(run.steps)  # the pass may go on for the sake of other runs


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, _mask)
