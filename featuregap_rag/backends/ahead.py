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
_LEAST_NEW_CHARS = 32
_LEAST_NEW_SHARE = 0.02


class LocalReadAhead(ReadAhead):
    """Follows a streaming answer. It has a job only while there is text to read, so a forgotten one costs nothing."""

    def __init__(self, model: LanguageModel, worker: Worker, make_tasks: Callable[[], list[Task]], caller: str) -> None:
        self._model = model
        self._worker = worker
        self._make_tasks = make_tasks  # called on the worker's thread
        self._caller = caller
        self._tasks: list[Task] = []
        self._pieces: list[str] = []
        self._given_chars = 0
        self._read_chars = 0
        self._last_nodes: list[ref[Node]] = []  # where each pass ended; weak, so that the cache can drop them
        self._is_over = False
        self._call = worker.submit([self._catch_up()], caller)

    def add(self, piece: str) -> None:
        """Take the answer's next piece, and have it read once enough text has gathered."""
        if self._is_over or not isinstance(piece, str):
            return
        self._pieces.append(piece)
        self._given_chars += len(piece)
        if self._is_behind and self._call.done():
            self._call = self._worker.submit([self._catch_up()], self._caller)

    def cancel(self) -> None:
        self._is_over = True
        self._call.cancel()

    @property
    def _is_behind(self) -> bool:
        """Whether enough unread text has gathered to be worth a pass."""
        unread_chars = self._given_chars - self._read_chars
        return unread_chars >= max(_LEAST_NEW_CHARS, self._read_chars * _LEAST_NEW_SHARE)

    def _catch_up(self) -> Job[None]:
        """Read the answer so far into the cache, and again while more of it arrives."""
        # If the cache could not keep what was read, each new piece would cost the whole context again.
        if any(reference() is None for reference in self._last_nodes):
            self._is_over = True
        if not self._tasks:
            self._tasks = self._make_tasks()
        while not self._is_over:
            answer = "".join(self._pieces)
            self._last_nodes = []
            self._read_chars = len(answer)
            for task in self._tasks:
                # The list has no name, so that it keeps no node alive while the next task is read.
                for node in (yield from read_task_ahead(self._model, replace(task, answer=answer))):
                    if node is None:
                        self._is_over = True
                        return
                    self._last_nodes.append(ref(node))
            if not self._is_behind:
                return
