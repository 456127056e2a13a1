"""Decides what each forward pass reads. Calls join and leave between passes.

Long calls are served in order of arrival, a chunk at a time. Between two layers, such a pass gives way to calls that
have less than half as much left, for at most half of the time. So neither kind can starve the other.
"""

import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

import torch

from ..forward import record_pass
from ..model import LanguageModel
from ..runs import Run, SoloRun
from .cache import Node, Prefix, PrefixCache
from .calls import Call, Job, tokens_left

_CHUNK_TOKENS = {"cpu": 640}
_CHUNK_TOKENS_ELSEWHERE = 2048
_BRIEF_TOKENS = 48  # a pass of as many costs little more than reading the weights
_WRITING_TOKENS = 32_768  # no prompt is begun while the answers being written hold keys and values for more
_MAX_CALLS = 64

#: Each run of a pass, and whom it is for.
Plan = dict[Run, tuple[Call, Job[None]]]


class _Abandoned(Exception):
    """Ends a pass that nobody waits for, and that would leave nothing in the cache."""


class Scheduler:
    """Any thread may `submit`, and one calls `step`. `pause` is called wherever the work can safely wait."""

    def __init__(self, model: LanguageModel, cache_bytes: int, pause: Callable[[], None] = lambda: None) -> None:
        self._model, self._pause = model, pause
        self.cache = PrefixCache(cache_bytes)
        self._arrived: deque[Call] = deque()
        self._calls: list[Call] = []
        self._in_a_pass: set[Call] = set()

    @property
    def is_idle(self) -> bool:
        return not (self._calls or self._arrived)

    def submit(self, jobs: Iterable[Job[None]]) -> Future[None]:
        self._arrived.append(call := Call(jobs, self.cache))
        return call.future

    @torch.inference_mode()
    def step(self, most: float = math.inf) -> None:
        """One pass, for calls that have at most `most` tokens left."""
        while self._arrived and len(self._calls) < _MAX_CALLS:
            self._calls.append(self._arrived.popleft())
        calls = [call for call in self._advance() if call.left <= most]
        if leader := next((call for call in calls if self._is_long(call)), None):
            most = leader.left / 2
            calls = [leader, *(call for call in calls if call is not leader and call.left > most)]
        if plan := self._plan(calls, leader):
            self._run(plan, most if leader else 0)
            self._advance()
        self._trim(self.cache.limit)

    def abort(self, error: BaseException) -> None:
        """End every call, and forget what they left half done."""
        while self._arrived:
            self._calls.append(self._arrived.popleft())
        for call in self._calls:
            call.end(error)
        self._calls, self._in_a_pass = [], set()
        self.cache.clear()

    def _advance(self) -> list[Call]:
        for call in self._calls:
            if call not in self._in_a_pass:
                call.advance()
        self._calls = [call for call in self._calls if not call.future.done() or call in self._in_a_pass]
        return [call for call in self._calls if call not in self._in_a_pass]

    def _is_long(self, call: Call) -> bool:
        is_blocked = any(_in_flight(demand, {}) > _BRIEF_TOKENS for demand in call.live.values())
        return call.left > _BRIEF_TOKENS and not is_blocked and not self._is_full

    @property
    def _is_full(self) -> bool:
        demands = (demand for call in self._calls for demand in call.live.values())
        return sum(demand.start for demand in demands if isinstance(demand, Run)) > _WRITING_TOKENS

    def _plan(self, calls: list[Call], leader: Call | None) -> Plan:
        plan: Plan = {}
        room = _CHUNK_TOKENS.get(self._model.device.type, _CHUNK_TOKENS_ELSEWHERE)
        for call in calls:
            for job, demand in call.live.items():
                if isinstance(demand, Run) and demand.start:  # a written token always has room
                    plan[demand] = call, job
            if not (call is leader or call.left <= max(room, _BRIEF_TOKENS)):
                continue  # a chunk of it would only delay the others
            readers = self._readers(call)
            while room > 0 and (reader := next(readers, None)):
                if isinstance(demand := call.live[reader], Prefix):
                    self.cache.find(demand)
                if not tokens_left(demand) or _in_flight(demand, plan) > _BRIEF_TOKENS:
                    continue
                if isinstance(demand, Prefix) and _in_flight(demand, plan):  # too little to wait for
                    self.cache.find(demand, lambda node: node.is_read or node in plan)
                left = tokens_left(demand)
                if isinstance(demand, Prefix):  # in even chunks, since a small last one would be slow
                    demand = self.cache.extend(demand, math.ceil(left / math.ceil(left / room)))
                plan[demand], room = (call, reader), room - left
        return plan

    def _readers(self, call: Call) -> Iterator[Job[None]]:
        """Its jobs that have a prompt to read. New ones are started only when they are asked for."""
        jobs = deque(job for job, demand in call.live.items() if isinstance(demand, Prefix) or not demand.start)
        while (jobs or call.can_start) and (call.left <= _BRIEF_TOKENS or not self._is_full):
            job = jobs.popleft() if jobs else call.start()
            if job in call.live:
                yield job

    def _run(self, plan: Plan, most: float) -> None:
        calls = {call for call, _ in plan.values()}
        together = [run for run in plan if not isinstance(run, SoloRun)]
        next_turn = 0.0

        def between_layers() -> None:
            nonlocal next_turn
            self._pause()
            if not together and all(call.future.done() for call in calls):
                raise _Abandoned
            if most and (started := time.monotonic()) >= next_turn:
                self.step(most)
                next_turn = 2 * time.monotonic() - started

        self._in_a_pass |= calls
        if len(together) > 1:
            self._attempt(together, between_layers)
        for run, (call, job) in plan.items():  # after a fault, each on its own, which shows whose it was
            is_orphan = isinstance(run, Node) and run.parent and not run.parent.is_read
            if not (run.is_read or is_orphan) and (error := self._attempt([run], between_layers)):
                call.fail(job, error)
        for run in plan:
            if isinstance(run, Node):
                self.cache.settle(run)
        self._in_a_pass -= calls

    def _attempt(self, runs: list[Run], between_layers: Callable[[], None]) -> Exception | None:
        try:
            record_pass(self._model, runs, between_layers)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # and with them the pass's tensors
            if isinstance(error, torch.OutOfMemoryError):
                self._trim(0)
            return error
        return None

    def _trim(self, limit: int) -> None:
        self.cache.trim(limit, [node for call in self._calls for node in call.nodes])


def _in_flight(demand: Prefix | Run, plan: Plan) -> int:
    """How many of its tokens lie in a pass that is giving way to this one."""
    if not isinstance(demand, Prefix):
        return 0
    node, start = demand.node, demand.found
    while node and not (node.is_read or node in plan):
        start, node = node.start, node.parent
    return demand.found - start
