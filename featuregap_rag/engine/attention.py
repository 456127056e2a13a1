"""Where the answer's tokens look, without giving up the fused attention kernel.

The kernel runs as usual. We keep the queries of the recorded positions and a reference to the keys, and work out
those few rows of the attention matrix once, when the answer is complete.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from transformers import AttentionInterface

from .architecture import attention_chunk
from .encoding import Encoded
from .record import CURRENT, Keys

_ROWS_AT_ONCE = 64  # keeps memory linear in the context, however long the answer
_tapped: set[str] = set()
_tapping = threading.Lock()


def tap_attention(implementation: str) -> None:
    """Wrap a registered kernel, once. Outside our own passes the wrapper does nothing; eager attention has none."""
    with _tapping:
        kernels = AttentionInterface()
        if implementation in kernels and implementation not in _tapped:
            AttentionInterface.register(implementation, _with_tap(kernels[implementation], implementation == "sdpa"))
            _tapped.add(implementation)


def _with_tap(kernel: Callable[..., Any], is_sdpa: bool) -> Callable[..., Any]:
    @wraps(kernel)
    def tapped(
        module: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        record = None if torch.compiler.is_compiling() else CURRENT.get()
        if record is not None and (layer := getattr(module, "layer_idx", -1)) in record.needs.attention_layers:
            record.queries[layer] = query[:, :, -record.positions :].clone()
            scaling = kwargs.get("scaling") or query.shape[-1] ** -0.5
            chunk = attention_chunk(getattr(module, "config", None), layer)
            record.keys[layer] = Keys(key, scaling, kwargs.get("sliding_window"), chunk)
        if record is not None and is_sdpa and attention_mask is None and query.shape[2] == 1 and query.is_cpu:
            # Given a mask, Transformers reads keys that heads share only once, which is several times faster here.
            attention_mask = torch.ones(1, 1, 1, key.shape[2], dtype=torch.bool)
        return kernel(module, query, key, value, attention_mask, *args, **kwargs)

    return tapped


def attention_regions(encoded: Encoded, length: int, answer_length: int, device: torch.device) -> torch.Tensor:
    """A weight for each of `length` positions in each of `trace.ATTENTION_MEASURES` but the last."""
    regions = torch.zeros(length, 4)
    regions[encoded.context.start : encoded.context.stop, 0] = 1
    regions[encoded.context.start : encoded.context.stop, 1] = torch.from_numpy(encoded.relevance)
    regions[encoded.question.start : encoded.question.stop, 2] = 1
    regions[length - answer_length :, 3] = 1
    return regions.to(device)


def summarise_attention(queries: torch.Tensor, keys: Keys, regions: torch.Tensor, context: range) -> torch.Tensor:
    """Head, row, measure. `queries` (head, row, width) are the last positions of `keys` (head, position, width)."""
    heads, rows, width = queries.shape
    length = keys.tensor.shape[1]
    transposed = keys.tensor.float().transpose(1, 2)
    regions = regions.to(queries.device)
    summaries = []
    for first in range(0, rows, _ROWS_AT_ONCE):
        chunk = queries[:, first : first + _ROWS_AT_ONCE].float() * keys.scaling
        scores = (chunk.reshape(len(transposed), -1, width) @ transposed).view(heads, -1, length)
        own = torch.arange(chunk.shape[1], device=queries.device)[:, None] + (length - rows + first)
        start = 0 if keys.window or keys.chunk else length - rows  # otherwise only the answer's columns are masked
        distance = own - torch.arange(start, length, device=queries.device)
        reach = own % keys.chunk + 1 if keys.chunk else keys.window or length
        scores[:, :, start:].masked_fill_((distance < 0) | (distance >= reach), -torch.inf)
        weights = scores.softmax(-1)
        peak = weights[:, :, context.start : max(context.stop, context.start + 1)].amax(-1, keepdim=True)
        summaries.append(torch.cat([weights @ regions, peak], -1))
    return torch.cat(summaries, 1)
