"""What a forward pass is made of: runs of tokens, each of which continues its own sequence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..signals.trace import Needs

UNCHOSEN = -1  # in place of a next token that is yet to be chosen
STATISTICS = ("statistics", 0)  # their key among the activations
_SPARE_TOKENS = 128


class RecordedToken(NamedTuple):
    """A token at which a pass records what `needs` asks for. Its statistics are those of predicting `next_token`."""

    token: int
    next_token: int
    needs: Needs


class AttentionSpec(NamedTuple):
    """How a layer weighs its keys, so that its attention weights can be worked out after the pass."""

    slot: int  # which of the pass's attention calls stored the keys
    scaling: float
    window: int | None
    chunk: int | None  # a position sees only those in its own chunk of this length


#: One position of a sequence: a plain token, or one at which something is recorded.
Step = int | RecordedToken
#: Both are (head, position, width).
KeysAndValues = tuple[torch.Tensor, torch.Tensor]
#: By kind ("states", "queries" or "statistics") and layer, with one row for each recorded token.
Activations = dict[tuple[str, int], torch.Tensor]


def concatenate(parts: Sequence[Activations]) -> Activations:
    """Return the parts' rows, one after another."""
    joined = {}
    for name in parts[0]:
        joined[name] = torch.cat([part[name] for part in parts])
    return joined


def select_rows(activations: Activations, rows: slice) -> Activations:
    return {name: tensor[rows] for name, tensor in activations.items()}


class Run:
    """`steps` from position `start` on, to be taken through `depth` layers."""

    def __init__(self, steps: list[Step], start: int, depth: int) -> None:
        self.steps = steps
        self.start = start
        self.depth = depth
        self.recorded = [index for index, step in enumerate(steps) if isinstance(step, RecordedToken)]
        # The pass fills in the rest.
        self.is_read = False
        self.activations: Activations = {}
        self.attention_specs: dict[int, AttentionSpec] = {}  # by layer
        self.logits: torch.Tensor | None = None  # of the last step, if its next token is unchosen
        self.likeliest_token = 0
        self._stored: dict[int, KeysAndValues] = {}  # by slot

    @property
    def end(self) -> int:
        return self.start + len(self.steps)

    def store(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        """Keep one attention call's keys and values. A pass that failed may be repeated, and gives them again."""
        self._stored[slot] = keys, values

    def keys_and_values(self, slot: int) -> KeysAndValues:
        """Return the keys and values of the whole sequence up to this run's end."""
        return self._stored[slot]

    def activations_until(self, end: int) -> Activations:
        """Return what was recorded of the sequence before position `end`."""
        return self.activations


class SoloRun(Run):
    """A run that gets a pass to itself, with the model's own cache and masks."""

    def __init__(self, steps: list[Step], start: int, depth: int, cache: Any = None) -> None:
        super().__init__(steps, start, depth)
        self.cache = cache


class DecodeRun(Run):
    """A token that the model has just written. Its keys and values grow in place; the usual cache copies itself."""

    def __init__(self, step: RecordedToken, previous: Run) -> None:
        super().__init__([step], previous.end, previous.depth)
        self._prompt: Run | None = None  # only the first written token has to fetch the prompt's keys and values
        if isinstance(previous, DecodeRun):
            self._stored = previous._stored
        else:
            self._prompt = previous

    def store(self, slot: int, keys: torch.Tensor, values: torch.Tensor) -> None:
        if slot not in self._stored or self._stored[slot][0].shape[1] < self.end:
            self._make_room(slot)
        all_keys, all_values = self._stored[slot]
        all_keys[:, self.start : self.end] = keys
        all_values[:, self.start : self.end] = values

    def keys_and_values(self, slot: int) -> KeysAndValues:
        keys, values = self._stored[slot]
        return keys[:, : self.end], values[:, : self.end]

    def _make_room(self, slot: int) -> None:
        if self._prompt:
            keys, values = self._prompt.keys_and_values(slot)
        else:
            keys, values = self._stored[slot]
        self._stored[slot] = _with_spare_positions(keys), _with_spare_positions(values)


def _with_spare_positions(tensor: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(tensor, (0, 0, 0, _SPARE_TOKENS))
