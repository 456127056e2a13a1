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

from ..forward import forward_pass
from ..model import LanguageModel
from ..runs import Run, SoloRun
from .cache import Node, Prefix, PrefixCache
from .calls import Call, Demand, Job, unplanned_tokens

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
        self._model = model
        self._pause = pause
        self.cache = PrefixCache(cache_bytes)
        self._arrived: deque[Call] = deque()  # the only state that other threads change
        self._calls: list[Call] = []
        self._in_a_pass: set[Call] = set()

    @property
    def is_idle(self) -> bool:
        return not (self._calls or self._arrived)

    def submit(self, jobs: Iterable[Job[None]], caller: str = "") -> Future[None]:
        """Queue the jobs as one call, and return its future. Only calls of one `caller` share what they read."""
        call = Call(jobs, self.cache, caller)
        self._arrived.append(call)
        return call.future

    @torch.inference_mode()
    def step(self, most_tokens: float = math.inf) -> None:
        """Run one pass, for calls that have at most `most_tokens` left."""
        while self._arrived and len(self._calls) < _MAX_CALLS:
            self._calls.append(self._arrived.popleft())
        calls = [call for call in self._advance() if call.tokens_left <= most_tokens]
        leader = next(filter(self._can_lead, calls), None)
        give_way_to = 0.0
        if leader:
            # Much shorter calls stay out of the leader's pass. They get passes of their own, between its layers.
            give_way_to = leader.tokens_left / 2
            others = [call for call in calls if call is not leader and call.tokens_left > give_way_to]
            calls = [leader, *others]
        plan = self._plan(calls, leader)
        if plan:
            self._run(plan, give_way_to)
            self._advance()
        self._trim(self.cache.limit)

    def abort(self, error: BaseException) -> None:
        """End every call, and forget what they left half done."""
        while self._arrived:
            self._calls.append(self._arrived.popleft())
        for call in self._calls:
            call.end(error)
        self._calls = []
        self._in_a_pass = set()
        self.cache.clear()

    def _advance(self) -> list[Call]:
        """Advance the calls that are in no pass, forget those that are done, and return the rest of them."""
        for call in self._calls:
            if call not in self._in_a_pass:
                call.advance()
        self._calls = [call for call in self._calls if not call.future.done() or call in self._in_a_pass]
        return [call for call in self._calls if call not in self._in_a_pass]

    def _can_lead(self, call: Call) -> bool:
        """Return whether the call is a long one that can be given a chunk now."""
        is_blocked = any(_tokens_in_flight(demand, {}) > _BRIEF_TOKENS for demand in call.live.values())
        return call.tokens_left > _BRIEF_TOKENS and not is_blocked and not self._is_full

    @property
    def _is_full(self) -> bool:
        """Whether the answers being written hold too many keys and values for another prompt to begin."""
        held = 0
        for call in self._calls:
            for demand in call.live.values():
                if isinstance(demand, Run):
                    held += demand.start
        return held > _WRITING_TOKENS

    def _plan(self, calls: list[Call], leader: Call | None) -> Plan:
        """Return the runs of the next pass: every written token, and as much of the prompts as there is room for."""
        plan: Plan = {}
        room = _CHUNK_TOKENS.get(self._model.device.type, _CHUNK_TOKENS_ELSEWHERE)
        for call in calls:
            for job, demand in call.live.items():
                if isinstance(demand, Run) and demand.start:  # a written token always has room
                    plan[demand] = call, job
            # Any other call's prompts go in only if they all fit: a chunk of them would only delay the others.
            if call is leader or call.tokens_left <= max(room, _BRIEF_TOKENS):
                room = self._plan_prompts(call, plan, room)
        return plan

    def _plan_prompts(self, call: Call, plan: Plan, room: int) -> int:
        """Add the call's prompts to the plan while there is room for more tokens. Return the room that is left."""
        jobs = self._jobs_with_prompts(call)
        while room > 0:
            job = next(jobs, None)
            if job is None:
                break
            demand = call.live[job]
            if isinstance(demand, Prefix):
                self.cache.find(demand)
            in_flight = _tokens_in_flight(demand, plan)
            if not unplanned_tokens(demand) or in_flight > _BRIEF_TOKENS:
                continue
            if isinstance(demand, Prefix) and in_flight:  # too few to wait for, so they are read again
                self.cache.find(demand, lambda node: node.is_read or node in plan)
            tokens = unplanned_tokens(demand)
            if isinstance(demand, Prefix):
                chunks = math.ceil(tokens / room)
                demand = self.cache.extend(demand, math.ceil(tokens / chunks))  # even: a small last one would be slow
            plan[demand] = call, job
            room -= tokens
        return room

    def _jobs_with_prompts(self, call: Call) -> Iterator[Job[None]]:
        """Yield the call's jobs that have a prompt to read. New ones are started only when they are asked for."""
        started = deque(job for job, demand in call.live.items() if isinstance(demand, Prefix) or not demand.start)
        while started or call.can_start:
            if call.tokens_left > _BRIEF_TOKENS and self._is_full:
                return
            job = started.popleft() if started else call.start()
            if job in call.live:
                yield job

    def _run(self, plan: Plan, give_way_to: float) -> None:
        """Read the planned runs. Between layers, serve the calls that have at most `give_way_to` tokens left."""
        calls = {call for call, _ in plan.values()}
        shared_runs = [run for run in plan if not isinstance(run, SoloRun)]
        next_turn = 0.0

        def between_layers() -> None:
            nonlocal next_turn
            self._pause()
            if not shared_runs and all(call.future.done() for call in calls):
                raise _Abandoned
            if not give_way_to:
                return
            started = time.monotonic()
            if started >= next_turn:
                self.step(give_way_to)
                ended = time.monotonic()
                next_turn = ended + (ended - started)  # this pass now gets as much time as it gave

        self._in_a_pass |= calls
        if len(shared_runs) > 1:
            self._attempt(shared_runs, between_layers)
        # What is still unread gets a pass to itself. After a fault in the shared pass, this shows whose it was.
        for run, (call, job) in plan.items():
            is_orphan = isinstance(run, Node) and run.parent and not run.parent.is_read
            if run.is_read or is_orphan:
                continue
            error = self._attempt([run], between_layers)
            if error:
                call.fail(job, error)
        for run in plan:
            if isinstance(run, Node):
                self.cache.settle(run)
        self._in_a_pass -= calls

    def _attempt(self, runs: list[Run], between_layers: Callable[[], None]) -> Exception | None:
        """Run one forward pass, and return its error if it fails."""
        try:
            forward_pass(self._model, runs, between_layers)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # and with them the pass's tensors
            if isinstance(error, torch.OutOfMemoryError):
                self._trim(0)
            return error
        return None

    def _trim(self, limit: int) -> None:
        in_use = [node for call in self._calls for node in call.nodes]
        self.cache.trim(limit, in_use)


def _tokens_in_flight(demand: Demand, plan: Plan) -> int:
    """Return how many of the demand's tokens lie in a pass that is giving way to the planned one."""
    if not isinstance(demand, Prefix):
        return 0
    node = demand.node
    start = demand.cached
    while node and not (node.is_read or node in plan):
        start = node.start
        node = node.parent
    return demand.cached - start
