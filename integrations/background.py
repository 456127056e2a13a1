"""Scoring after the app has its answer, for whatever only observes."""

import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from featuregap_rag import Score

MOST_WAITING = 256
_THREADS = 4  # the scorer batches the calls that overlap

_logger = logging.getLogger("featuregap_rag")


class Background:
    """A bounded queue of answers to score. Python finishes its threads' work before it exits."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="featuregap")
        self._waiting: set[Future[Score]] = set()
        self._lock = threading.Lock()
        self.dropped = 0

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MOST_WAITING

    def submit(self, job: Callable[[], Score]) -> Future[Score] | None:
        """Queue the job under the caller's trace. Return None, and count a drop, if the queue is full."""
        with self._lock:
            if self.is_full:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # ever more seldom
                    _logger.warning("the background queue is full; %d answers have gone unscored", self.dropped)
                return None
            future = self._threads.submit(contextvars.copy_context().run, job)
            self._waiting.add(future)
        future.add_done_callback(self._done)
        return future

    def flush(self) -> None:
        """Wait until all that is queued has been scored and logged."""
        with self._lock:
            waiting = list(self._waiting)
        wait(waiting)

    def _done(self, future: Future[Score]) -> None:
        with self._lock:
            self._waiting.discard(future)
        if not future.cancelled() and future.exception():
            _logger.error("scoring in the background failed", exc_info=future.exception())
