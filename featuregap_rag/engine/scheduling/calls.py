"""One caller's jobs. A job is a generator, which yields what it needs read and is resumed when that is done."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from ..runs import Run
from .cache import Node, Prefix, PrefixCache

Value = TypeVar("Value")
#: What a job waits for: a sequence to be read through the cache, or a run to be read as it is.
Demand = Prefix | Run
Job = Generator[Demand, None, Value]

_MAX_LIVE = 32
_UNSTARTED_TOKENS = 64  # a guess, since a job is tokenised only when its turn comes


def unplanned_tokens(demand: Demand) -> int:
    """Return how many of the demand's tokens the cache does not hold."""
    if isinstance(demand, Prefix):
        return len(demand.steps) - demand.cached
    return len(demand.steps)


class Call:
    """The jobs of one caller. `future` is done when they all are. Cancel it, from any thread, to stop them."""

    def __init__(self, jobs: Iterable[Job[None]], cache: PrefixCache, caller: str) -> None:
        self.future: Future[None] = Future()
        self.live: dict[Job[None], Demand] = {}  # the jobs that have started, and what each waits for
        self._unstarted = deque(jobs)
        self._cache = cache
        self._caller = caller
        self._starts_left = _MAX_LIVE
        self._latest_prefix: Prefix | None = None

    @property
    def tokens_left(self) -> int:
        """How many tokens it is waiting for."""
        return sum(map(unplanned_tokens, self.live.values())) + len(self._unstarted) * _UNSTARTED_TOKENS

    @property
    def nodes(self) -> list[Node | None]:
        """What the cache must keep for it. A job that is yet to start may begin as the latest one did."""
        demands = [*self.live.values(), self._latest_prefix]
        return [demand.node for demand in demands if isinstance(demand, Prefix)]

    @property
    def can_start(self) -> bool:
        """Whether another job may start now."""
        has_room = len(self.live) < _MAX_LIVE and self._starts_left > 0
        return bool(self._unstarted) and has_room and not self.future.done()

    def advance(self) -> None:
        """Resume the jobs whose tokens have been read, and end the call if none is left."""
        self._starts_left = _MAX_LIVE  # jobs that need no pass must not hold up other calls either
        for job, demand in list(self.live.items()):
            if self._is_met(demand):
                self._resume(job)
        while not self.live and self.can_start:
            self.start()
        if self.future.done() or not (self.live or self._unstarted):
            self.end()

    def start(self) -> Job[None] | None:
        """Start the next job, and return it; None if it ended at once."""
        self._starts_left -= 1
        job = self._unstarted.popleft()
        self._resume(job)
        return job if job in self.live else None

    def fail(self, job: Job[None], error: Exception) -> None:
        """Raise the error inside the job, where it waits."""
        self._resume(job, error)

    def end(self, error: BaseException | None = None) -> None:
        """Drop all jobs, and settle the future unless it is done or cancelled."""
        self.live = {}
        self._unstarted = deque()
        if self.future.done() or not self.future.set_running_or_notify_cancel():
            return
        if error:
            self.future.set_exception(error)
        else:
            self.future.set_result(None)

    def _resume(self, job: Job[None], error: Exception | None = None) -> None:
        """Run the job until it waits for a pass, or ends. An error that it does not catch ends the call."""
        if self.future.done():
            return
        try:
            demand = job.throw(error) if error else next(job)
            while self._is_met(demand):
                demand = next(job)
            self.live[job] = demand
            if isinstance(demand, Prefix):
                self._latest_prefix = demand if self._unstarted else None
        except StopIteration:
            self.live.pop(job, None)
        except Exception as uncaught:
            self.end(uncaught)

    def _is_met(self, demand: Demand) -> bool:
        if isinstance(demand, Run):
            return demand.is_read
        demand.caller = self._caller
        self._cache.find(demand)
        return not unplanned_tokens(demand) and demand.node is not None and demand.node.is_read
