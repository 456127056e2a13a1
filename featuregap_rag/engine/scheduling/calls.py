"""One caller's jobs. A job is a generator, which yields what it needs read and is resumed when that is done."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from ..runs import Run
from .cache import Node, Prefix, PrefixCache

Value = TypeVar("Value")
Demand = Prefix | Run
Job = Generator[Demand, None, Value]

_MAX_LIVE = 32
_UNSTARTED_TOKENS = 64  # a guess, since a job is tokenised only when its turn comes


def tokens_left(demand: Demand) -> int:
    return len(demand.steps) - (demand.found if isinstance(demand, Prefix) else 0)


class Call:
    """`future` is done when all its jobs are. Cancel it, from any thread, to stop them."""

    def __init__(self, jobs: Iterable[Job[None]], cache: PrefixCache) -> None:
        self.future: Future[None] = Future()
        self.live: dict[Job[None], Demand] = {}
        self._waiting, self._cache = deque(jobs), cache
        self._starts_left = _MAX_LIVE
        self._latest: Prefix | None = None

    @property
    def left(self) -> int:
        """How many tokens it is waiting for."""
        return sum(map(tokens_left, self.live.values())) + len(self._waiting) * _UNSTARTED_TOKENS

    @property
    def nodes(self) -> list[Node | None]:
        """What the cache must keep for it. A job that is yet to start may begin as the latest one did."""
        return [demand.node for demand in (*self.live.values(), self._latest) if isinstance(demand, Prefix)]

    def advance(self) -> None:
        """Resume the jobs whose tokens have been read."""
        self._starts_left = _MAX_LIVE  # jobs that need no pass must not hold up other calls either
        for job, demand in list(self.live.items()):
            if self._is_met(demand):
                self._resume(job)
        while not self.live and self.can_start:
            self.start()
        if self.future.done() or not (self.live or self._waiting):
            self.end()

    @property
    def can_start(self) -> bool:
        return bool(self._waiting) and len(self.live) < _MAX_LIVE and self._starts_left > 0 and not self.future.done()

    def start(self) -> Job[None] | None:
        """The next job, unless it ended at once."""
        self._starts_left -= 1
        self._resume(job := self._waiting.popleft())
        return job if job in self.live else None

    def fail(self, job: Job[None], error: Exception) -> None:
        self._resume(job, error)

    def end(self, error: BaseException | None = None) -> None:
        self.live, self._waiting = {}, deque()
        if not self.future.done() and self.future.set_running_or_notify_cancel():
            self.future.set_exception(error) if error else self.future.set_result(None)

    def _resume(self, job: Job[None], error: Exception | None = None) -> None:
        if self.future.done():
            return
        try:
            demand = job.throw(error) if error else next(job)
            while self._is_met(demand):
                demand = next(job)
            self.live[job] = demand
            if isinstance(demand, Prefix):
                self._latest = demand if self._waiting else None
        except StopIteration:
            self.live.pop(job, None)
        except Exception as uncaught:
            self.end(uncaught)

    def _is_met(self, demand: Demand) -> bool:
        if isinstance(demand, Run):
            return demand.is_read
        self._cache.find(demand)
        return not tokens_left(demand) and demand.node is not None and demand.node.is_read
