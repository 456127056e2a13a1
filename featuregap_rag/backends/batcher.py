"""Lets threads that call at the same time share one batch, with no thread of its own."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")

_GATHER_SECONDS = 0.002  # callers that start together arrive within this


@dataclass(eq=False)
class _Call(Generic[Item, Output]):
    items: Sequence[Item]
    outputs: list[Output] | None = None


class Batcher(Generic[Item, Output]):
    """Whichever caller finds the model free does the work of all who are waiting."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_Call[Item, Output]] = []
        self._busy = False

    def run(self, work: Callable[[list[Item]], list[Output]], items: Sequence[Item]) -> list[Output]:
        call: _Call[Item, Output] = _Call(items)
        leads = False
        try:
            with self._changed:
                self._waiting.append(call)
                self._changed.wait_for(lambda: call.outputs is not None or not self._busy)
                if call.outputs is None:
                    leads = self._busy = True
            if leads:
                self._serve(work)
        finally:
            # Each caller withdraws its own call, so those of an interrupted leader's batch are taken up by the next.
            with self._changed:
                self._waiting.remove(call)
                self._busy = self._busy and not leads
                self._changed.notify_all()
        assert call.outputs is not None
        return call.outputs

    def _serve(self, work: Callable[[list[Item]], list[Output]]) -> None:
        time.sleep(_GATHER_SECONDS)
        with self._changed:
            calls = [call for call in self._waiting if call.outputs is None]
        outputs = iter(work([item for call in calls for item in call.items]))
        for call in calls:
            call.outputs = list(islice(outputs, len(call.items)))
