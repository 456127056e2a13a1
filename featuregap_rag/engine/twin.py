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
from .pass_state import CURRENT, EnoughLayers
from .runs import AttentionSpec, Run

NAME = "featuregap"


def can_be_twinned(module: Any) -> bool:
    """Not where a compiled or patched `forward` would lead back to the original."""
    return not any(isinstance(vars(part).get("forward"), FunctionType) for part in module.modules())


def twin_of(module: Any, attention: str = NAME) -> Any:
    copied = PreTrainedConfig | torch.nn.Module | partial | MethodType  # Accelerate binds these two to each module
    values = (value for part in module.modules() for name, value in vars(part).items() if name != "_modules")
    memo: dict[int, Any] = {id(value): value for value in values if not isinstance(value, copied)}
    twin = copy.deepcopy(module, memo)
    twin.set_attn_implementation(attention)
    return twin


def _mask(**arguments: Any) -> Any:
    """A shared pass has no mask, since each run attends to its own keys."""
    record = CURRENT.get()
    record.slides = record.slides or bool(arguments.get("local_size"))
    return AttentionMaskInterface()["sdpa"](**arguments) if record.is_alone else None


def _attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, **options: Any
) -> tuple[torch.Tensor, None]:
    record = CURRENT.get()
    scaling = options.get("scaling") or query.shape[-1] ** -0.5
    chunk = attention_chunk(getattr(module, "config", None), record.layer)
    window = None if chunk or not record.slides else options.get("sliding_window") or record.windows.get(record.layer)
    look, record.calls = AttentionSpec(record.calls, scaling, window, chunk), record.calls + 1
    softcap, sinks = options.get("softcap"), options.get("s_aux")
    if record.layer in record.needs.attention_layers and not softcap and sinks is None:
        record.looks[record.layer] = look
        record.notes["queries", record.layer] = query[0].transpose(0, 1)[record.marked.to(query.device)]
        if record.is_alone:
            record.runs[0].keep(look.slot, key[0], value[0])
    if record.is_alone:
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    if attention_mask is not None:
        raise FeatureGapError(f"{type(module).__name__} makes a mask of its own, which a shared pass cannot apply")
    sizes = [len(run.steps) for run in record.runs]
    queries, keys, values = (each[0].split(sizes, 1) for each in (query, key, value))
    for run, *pair in zip(record.runs, keys, values, strict=True):
        if record.layer < run.depth:
            run.keep(look.slot, *pair)
    if record.layer == record.depth - 1 and not len(record.marked):
        raise EnoughLayers  # later tokens need only these keys and values
    output = query.new_zeros(sum(sizes), query.shape[1], value.shape[-1])
    for run, own, into in zip(record.runs, queries, output.transpose(0, 1).split(sizes, 1), strict=True):
        if (first := _first_needed(run, record.layer)) < len(run.steps):
            into[:, first:] = attend(own[:, first:], *run.seen(look.slot), scaling, window, softcap, sinks)
    return output[None], None


def _first_needed(run: Run, layer: int) -> int:
    """Of a run's last layer, only the marks are read; and the pass may go on for the sake of other runs."""
    if layer < run.depth - 1:
        return 0
    return run.marked[0] if run.marked and layer < run.depth else len(run.steps)


AttentionInterface.register(NAME, _attention)
AttentionMaskInterface.register(NAME, _mask)
