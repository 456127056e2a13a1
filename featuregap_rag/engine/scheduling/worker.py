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

_FORK_PATIENCE = 5.0  # seconds that a fork waits for each worker to pause


class Worker:
    def __init__(self, model: LanguageModel, cache_bytes: int) -> None:
        self._model = model
        self._cache_bytes = cache_bytes
        self._reset()
        with _forking:
            _workers.add(self)

    def _reset(self) -> None:
        """Begin with no calls, no cache and no thread, as a forked child must too."""
        self._scheduler = Scheduler(self._model, self._cache_bytes, self._pause)
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()  # so that no call arrives while the thread decides to end
        self._working = threading.Lock()  # held by the thread, except where a fork is safe
        self._is_stopping = False

    def submit(self, jobs: Iterable[Job[None]], caller: str) -> Future[None]:
        """Queue the jobs, start the thread if none runs, and return the future of their call."""
        with self._starting:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="featuregap", daemon=True)
                thread.start()
                self._thread = thread
            return self._scheduler.submit(jobs, caller)

    def _serve(self) -> None:
        while self._has_work():
            with self._working:
                try:
                    self._pause()
                    self._scheduler.step()
                except BaseException as error:  # nobody may be left waiting
                    self._scheduler.abort(error)

    def _has_work(self) -> bool:
        """Return whether the thread is to go on. If not, the next `submit` starts another."""
        with self._starting:
            if self._scheduler.is_idle:
                self._thread = None
            return self._thread is not None

    def _pause(self) -> None:
        """Let a waiting fork happen, and end the work if Python is exiting."""
        self._working.release()
        with _forking:
            self._working.acquire()
        if self._is_stopping:
            raise SystemExit


_workers: WeakSet[Worker] = WeakSet()
_forking = threading.Lock()
_paused: list[Worker] = []


def _pause_workers() -> None:
    """Wait until no worker is inside a tokenizer or a kernel: a child inherits locks, but not their threads."""
    _forking.acquire()
    _paused[:] = [worker for worker in _workers if worker._working.acquire(timeout=_FORK_PATIENCE)]


def _resume_workers() -> None:
    while _paused:
        _paused.pop()._working.release()
    _forking.release()


def _reset_workers() -> None:
    _resume_workers()
    for worker in _workers:
        worker._reset()


@atexit.register
def _stop_workers() -> None:
    """End the threads. One that is inside PyTorch when Python ends would abort the process."""
    for worker in list(_workers):
        thread = worker._thread
        if thread:
            worker._is_stopping = True
            thread.join()
            worker._is_stopping = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_workers, after_in_parent=_resume_workers, after_in_child=_reset_workers)
