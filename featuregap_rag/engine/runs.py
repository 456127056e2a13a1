"""What a forward pass is made of: runs of tokens, each of which continues its own sequence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..signals.trace import Needs

OPEN = -1  # in place of a following token that is yet to be chosen
STATISTICS = "statistics", 0
_SPARE_TOKENS = 128


class RecordedToken(NamedTuple):
    """A token at which something is recorded. Its statistics are those of predicting the `following` one."""

    token: int
    following: int
    needs: Needs


class AttentionSpec(NamedTuple):
    """How a layer weighs the keys that it keeps in `slot`."""

    slot: int
    scaling: float
    window: int | None
    chunk: int | None  # a position sees only those in its own chunk of this length


Step = int | RecordedToken
Pair = tuple[torch.Tensor, torch.Tensor]  # keys and values: head, position, width
#: By kind ("states", "queries" or "statistics") and layer, with one row for each mark.
Activations = dict[tuple[str, int], torch.Tensor]


def joined(parts: Sequence[Activations]) -> Activations:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def rows_of(notes: Activations, rows: slice) -> Activations:
    return {name: each[rows] for name, each in notes.items()}


class Run:
    """`steps` from position `start` on, to be taken through `depth` layers. The pass fills in the rest."""

    def __init__(self, steps: list[Step], start: int, depth: int) -> None:
        self.steps, self.start, self.depth = steps, start, depth
        self.marked = [at for at, step in enumerate(steps) if isinstance(step, RecordedToken)]
        self.is_read = False
        self.notes: Activations = {}
        self.looks: dict[int, AttentionSpec] = {}
        self.logits: torch.Tensor | None = None  # of an open last step
        self.likeliest = 0
        self._pairs: dict[int, Pair] = {}

    @property
    def end(self) -> int:
        return self.start + len(self.steps)

    def keep(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        """Take one attention call's keys and values. A pass that failed may be repeated, and gives them again."""
        self._pairs[slot] = keys, values

    def seen(self, slot: int) -> Pair:
        """The keys and values of the whole sequence up to this run's end."""
        return self._pairs[slot]

    def notes_until(self, end: int) -> Activations:
        return self.notes


class SoloRun(Run):
    """Gets a pass to itself, with the model's own cache and masks."""

    def __init__(self, steps: list[Step], start: int, depth: int, cache: Any = None) -> None:
        super().__init__(steps, start, depth)
        self.cache = cache


class DecodeRun(Run):
    """A token that the model has just written. Its sequence grows in place, where the usual cache copies itself."""

    def __init__(self, step: RecordedToken, before: Run) -> None:
        super().__init__([step], before.end, before.depth)
        self._prompt = None if isinstance(before, DecodeRun) else before
        self._pairs = before._pairs if isinstance(before, DecodeRun) else {}

    def keep(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        if slot not in self._pairs or self._pairs[slot][0].shape[1] < self.end:
            past = self._prompt.seen(slot) if self._prompt else self._pairs[slot]
            self._pairs[slot] = _with_room(past[0]), _with_room(past[1])
        self._pairs[slot][0][:, self.start : self.end] = keys
        self._pairs[slot][1][:, self.start : self.end] = values

    def seen(self, slot: int) -> Pair:
        keys, values = self._pairs[slot]
        return keys[:, : self.end], values[:, : self.end]


def _with_room(past: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(past, (0, 0, 0, _SPARE_TOKENS))
