"""Reads a batch's prompts up to their tails, one unpadded pass at a time, and what they share only once."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import DynamicCache

from ..signals.trace import Needs
from .encoding import Encoded
from .model import LanguageModel
from .recorder import record_pass

# A pass that continues a cache needs an attention mask, which is slower and grows with the square of its length.
_MAX_CONTINUED = 512


def _common(first: list[int], second: list[int]) -> int:
    return len(os.path.commonprefix([first, second]))  # noqa: RUF071


def _reusable(common: int, length: int) -> int:
    return min(common, length) if length - common <= min(common, _MAX_CONTINUED) else 0


def _reading_order(prompts: Sequence[Encoded]) -> list[int]:
    """Prompts that begin alike follow one another."""
    return sorted(range(len(prompts)), key=lambda row: prompts[row].ids, reverse=True)


def cheapest_tail(prompts: Sequence[Encoded], device: torch.device) -> int:
    """How many of each prompt's last tokens to leave to the batch. There every row pays for them, but a pass of their
    own costs as much as some dozens of tokens, and on a GPU as hundreds."""
    pass_cost = 32 if device.type == "cpu" else 256
    ordered = [prompts[row].ids for row in _reading_order(prompts)]
    rows = [(len(ids), _common(ids, before)) for ids, before in zip(ordered, [[], *ordered], strict=False)]

    def cost(tail: int) -> int:
        new = [length - tail - _reusable(common, length - tail) for length, common in rows if length > tail]
        return len(rows) * tail + sum(count + pass_cost for count in new if count)

    # A tail that reached into the contexts would be read with a mask, and padded.
    limit = max(len(prompt.ids) - len(prompt.opening) for prompt in prompts)
    return min(sorted({1, *(length - common for length, common in rows if 0 < length - common <= limit)}), key=cost)


def prefill(
    model: LanguageModel, prompts: Sequence[Encoded], needs: Needs, tail: int
) -> Iterator[tuple[int, list[tuple[torch.Tensor, torch.Tensor]], torch.Tensor | None]]:
    """Each row that is longer than the tail, its keys and values by layer, and its recorded positions' logits."""
    deepest = len(model.layers) - 1 if needs.logits else max(needs.state_layers)
    cache: Any = None
    held: list[int] = []  # the tokens in the cache
    logits: dict[int, torch.Tensor] = {}  # by position among them
    for row in _reading_order(prompts):
        prompt = prompts[row]
        if not (ids := prompt.ids[:-tail]):
            continue
        asked = range(len(prompt.ids) - prompt.recorded_length, len(ids)) if needs.question else range(0)
        common = min([_common(ids, held), *(position for position in asked if position not in logits)])
        if (start := _reusable(common, len(ids))) < len(ids):
            if not start:
                cache = DynamicCache()
            elif start < len(held):
                cache.crop(start - len(held))
            wanted = [position for position in asked if position >= start]
            inputs = {"input_ids": torch.tensor([ids[start:]], device=model.device), "cache": cache, "use_cache": True}
            record = record_pass(model, inputs, Needs((deepest,), logits=bool(wanted)), len(wanted) or 1)
            held, logits = ids, {position: each for position, each in logits.items() if position < start}
            logits |= {} if record.logits is None else dict(zip(wanted, record.logits[0], strict=True))
        layers = [(layer.keys[0, :, : len(ids)], layer.values[0, :, : len(ids)]) for layer in cache.layers]
        yield row, layers, torch.stack([logits[position] for position in asked]) if asked else None
