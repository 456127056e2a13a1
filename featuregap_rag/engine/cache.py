"""A key-value cache that grows and drops rows in place. The usual one copies itself at every token."""

from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

_SPARE_TOKENS = 64


class _Layer(DynamicLayer):
    """`keys` and `values` are views of buffers that have room to spare."""

    keys: Any
    values: Any
    _buffers: tuple[torch.Tensor, ...] = ()

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        rows, start = len(key_states), self.get_seq_length()
        end, added = start + key_states.shape[2], (key_states, value_states)
        if not self.is_initialized:
            self.lazy_initialization(*added)
        if not self._buffers or end > self._buffers[0].shape[2]:
            self._buffers = tuple(part.new_empty(*part.shape[:2], end + _SPARE_TOKENS, part.shape[3]) for part in added)
            if start:
                self._write(0, self.keys[:rows], self.values[:rows])
        self._write(start, *added)
        self.keys, self.values = (buffer[:rows, :, :end] for buffer in self._buffers)
        return self.keys, self.values

    def _write(self, start: int, *parts: torch.Tensor) -> None:
        for buffer, part in zip(self._buffers, parts, strict=True):
            buffer[: len(part), :, start : start + part.shape[2]] = part

    def move_row(self, source: int, target: int) -> None:
        for buffer in self._buffers:
            buffer[target] = buffer[source]


def new_cache() -> DynamicCache:
    cache = DynamicCache()
    cache.layer_class_to_replicate = _Layer
    return cache


def own_cache(config: Any) -> DynamicCache | None:
    """The model's usual cache, if it must be made to keep the keys past its windows, which attention is read from."""
    cache = DynamicCache(config=config)
    sliding = [index for index, layer in enumerate(cache.layers) if type(layer) is DynamicSlidingWindowLayer]
    for index in sliding:
        cache.layers[index] = _Layer()
    return cache if sliding else None


@torch.inference_mode()
def keep_rows(cache: Any, rows: list[int]) -> list[int]:
    """The rows' new order: the last ones fill the gaps, so that the others need not move."""
    last = (row for row in rows if row >= len(rows))
    order = [place if place in rows else next(last) for place in range(len(rows))]
    for place, row in enumerate(order):
        if place != row:
            for layer in cache.layers:
                layer.move_row(row, place)
    return order
