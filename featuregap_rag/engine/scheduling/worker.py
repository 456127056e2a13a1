"""The one thread that runs a scorer's model. It exists only while there is work."""

import atexit
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from weakref import WeakSet

from ..model import LanguageModel
from .calls import Job
from .scheduler import Scheduler

_FORK_PATIENCE = 5.0  # seconds


class Worker:
    def __init__(self, model: LanguageModel, cache_bytes: int) -> None:
        self._model, self._cache_bytes = model, cache_bytes
        self._reset()
        with _forking:
            _workers.add(self)

    def _reset(self) -> None:
        self._scheduler = Scheduler(self._model, self._cache_bytes, self._pause)
        self._thread: threading.Thread | None = None
        self._starting, self._working = threading.Lock(), threading.Lock()
        self._is_stopping = False

    def submit(self, jobs: Iterable[Job[None]]) -> Future[None]:
        with self._starting:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="featuregap", daemon=True)
                thread.start()
                self._thread = thread
            return self._scheduler.submit(jobs)

    def _serve(self) -> None:
        while self._has_work():
            with self._working:
                try:
                    self._pause()
                    self._scheduler.step()
                except BaseException as error:  # nobody may be left waiting
                    self._scheduler.abort(error)

    def _has_work(self) -> bool:
        with self._starting:
            if self._scheduler.is_idle:
                self._thread = None
            return self._thread is not None

    def _pause(self) -> None:
        self._working.release()
        with _forking:
            self._working.acquire()
        if self._is_stopping:
            raise SystemExit


_workers: WeakSet[Worker] = WeakSet()
_forking = threading.Lock()
_paused: list[Worker] = []


def _before_fork() -> None:
    """A child inherits locks but not the threads that hold them, so no worker may be inside a tokenizer or a kernel."""
    _forking.acquire()
    _paused[:] = [worker for worker in _workers if worker._working.acquire(timeout=_FORK_PATIENCE)]


def _in_the_parent() -> None:
    while _paused:
        _paused.pop()._working.release()
    _forking.release()


def _in_the_child() -> None:
    _in_the_parent()
    for worker in _workers:
        worker._reset()


@atexit.register
def _stop() -> None:
    """A thread that is inside PyTorch when Python ends would abort the process."""
    for worker in list(_workers):
        if thread := worker._thread:
            worker._is_stopping = True
            thread.join()
            worker._is_stopping = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_the_parent, after_in_child=_in_the_child)
