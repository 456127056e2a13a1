"""Reads a context, and then its answer as it streams, into the cache."""

from collections.abc import Callable
from dataclasses import replace
from weakref import ref

from ..engine.model import LanguageModel
from ..engine.scheduling.cache import Node
from ..engine.scheduling.calls import Job
from ..engine.scheduling.worker import Worker
from ..engine.task import Task
from .protocol import ReadAhead
from .reading import read_task_ahead

# A pass over a few tokens costs as much as one over a single token, and each time the whole answer is split anew.
_LEAST_NEW_CHARS, _LEAST_NEW_SHARE = 32, 0.02


class LocalReadAhead(ReadAhead):
    """It has a job only while there is something to read, so a forgotten one costs nothing."""

    def __init__(self, model: LanguageModel, worker: Worker, make_tasks: Callable[[], list[Task]]) -> None:
        self._model, self._worker, self._make_tasks = model, worker, make_tasks
        self._tasks: list[Task] = []
        self._pieces: list[str] = []
        self._given = self._taken = 0  # characters
        self._ends: list[ref[Node]] = []  # of what it has read
        self._is_over = False
        self._call = worker.submit([self._catch_up()])

    def add(self, piece: str) -> None:
        if isinstance(piece, str) and not self._is_over:
            self._pieces.append(piece)
            self._given += len(piece)
            if self._is_behind and self._call.done():
                self._call = self._worker.submit([self._catch_up()])

    def cancel(self) -> None:
        self._is_over = True
        self._call.cancel()

    @property
    def _is_behind(self) -> bool:
        return self._given - self._taken >= max(_LEAST_NEW_CHARS, self._taken * _LEAST_NEW_SHARE)

    def _catch_up(self) -> Job[None]:
        # If the cache could not keep what was read, each new piece would cost the whole context again.
        self._is_over = self._is_over or not all(end() for end in self._ends)
        self._tasks = self._tasks or self._make_tasks()
        while not self._is_over:
            answer, self._ends = "".join(self._pieces), []
            self._taken = len(answer)
            for task in self._tasks:
                for end in (yield from read_task_ahead(self._model, replace(task, answer=answer))):
                    if end is None:
                        self._is_over = True
                        return
                    self._ends.append(ref(end))
            if not self._is_behind:
                return
