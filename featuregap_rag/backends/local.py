"""The backend that runs the model in this process."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from queue import SimpleQueue

from ..engine.fingerprint import state_of
from ..engine.model import LanguageModel
from ..engine.scheduling.calls import Job
from ..engine.scheduling.worker import Worker
from ..engine.task import Task
from ..errors import FeatureGapError, describe
from ..probe.choice import choose_probes
from ..probe.probe import Method, Probe
from ..text.passages import join_passages
from .ahead import LocalReadAhead
from .protocol import Backend, ChatRequest, ReadAhead, Reply, Request, ScorerInfo, current_caller, unscored
from .reading import read_task
from .responder import Responder
from .windows import least_uncertain, split_into_windows


class LocalBackend(Backend):
    """Callers only wait. All work on a request, its text included, is a job on the worker's thread."""

    def __init__(
        self, model: LanguageModel, probe: Probe | None, method: Method, window_tokens: int | None, cache_bytes: int
    ) -> None:
        if cache_bytes < 0:
            raise FeatureGapError("cache_bytes cannot be negative; 0 turns the cache off")
        if window_tokens is not None and not 0 < window_tokens <= model.window:
            raise FeatureGapError(f"window_tokens must lie between 1 and the model's {model.window:,}")
        self._probe = probe
        self._method = method
        self._window_tokens = window_tokens
        self._cache_bytes = cache_bytes
        self._refreshing = threading.Lock()
        self._state = state_of(model.module) if model.is_borrowed else None
        self._outdated: str | None = None  # why nothing can be scored
        self._start(model)

    def _start(self, model: LanguageModel) -> None:
        """Choose the probes for the model, and give it a worker with an empty cache."""
        probes = choose_probes(model.name, model.fingerprint, self._probe, self._method)
        own = probes["self"].info
        self._model = model
        self._worker = Worker(model, self._cache_bytes)
        self._info = ScorerInfo(
            model=model.name,
            window=model.window,
            max_new_tokens=own.max_new_tokens,
            supports_tools="tools" in str(model.encoder.tokenizer.chat_template),
            template=own.template,
            probes={writer: probe.label for writer, probe in probes.items()},
            any_prompt=own.any_prompt,
        )
        self._responder = Responder(probes, self._info)

    def _refresh(self) -> None:
        """Start afresh if a user's model object was trained or had an adapter switched: cache and probe are stale."""
        if not self._model.is_borrowed:
            return
        with self._refreshing:
            state = state_of(self._model.module)
            if state == self._state:
                return
            self._state = state
            try:
                self._start(LanguageModel.load(self._model.module, self._model.encoder.tokenizer))
                self._outdated = None
            except FeatureGapError as error:
                self._outdated = f"the model has changed: {describe(error)}"

    @property
    def info(self) -> ScorerInfo:
        return self._info

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        for request in requests:
            self._responder.warn(request)
        replies: dict[int, Reply] = {}
        call = self._submit(requests, replies)
        try:
            call.result()
        finally:
            call.cancel()
        return [replies[index] for index in range(len(requests))]

    async def arun(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        for request in requests:
            self._responder.warn(request)
        replies: dict[int, Reply] = {}
        await asyncio.wrap_future(self._submit(requests, replies))
        return [replies[index] for index in range(len(requests))]

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        self._responder.warn(request)
        pieces: SimpleQueue[str | None] = SimpleQueue()
        replies: dict[int, Reply] = {}
        call = self._submit([request], replies, pieces.put)
        process = os.getpid()
        call.add_done_callback(lambda _: pieces.put(None))
        try:
            for piece in iter(pieces.get, None):
                yield piece
                if os.getpid() != process:
                    yield unscored(self.info, request, "error", "this stream began before the process was forked")
                    return
        finally:
            if os.getpid() == process:
                call.cancel()
        call.result()
        yield replies[0]

    async def astream(self, request: Request | ChatRequest) -> AsyncGenerator[str | Reply, None]:
        self._responder.warn(request)
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        replies: dict[int, Reply] = {}
        loop = asyncio.get_running_loop()

        def show(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        call = asyncio.wrap_future(self._submit([request], replies, show))
        call.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
        finally:
            call.cancel()
        call.result()
        yield replies[0]

    def read_ahead(self, request: Request) -> ReadAhead:
        if not self._cache_bytes:
            return ReadAhead()

        def make_tasks() -> list[Task]:
            return [self._responder.task(window) for window in self._windows(request)]

        return LocalReadAhead(self._model, self._worker, make_tasks, current_caller.get())

    def _submit(
        self,
        requests: Sequence[Request | ChatRequest],
        replies: dict[int, Reply],
        show: Callable[[str], object] = id,
    ) -> Future[None]:
        """Hand the requests to the worker. Once the returned future is done, `replies` has theirs by index."""
        self._refresh()

        def job(index: int) -> Job[None]:
            try:
                if self._outdated:
                    raise FeatureGapError(self._outdated)
                replies[index] = yield from self._reply(requests[index], show)
            except Exception as error:
                replies[index] = unscored(self.info, requests[index], "error", describe(error))

        # Requests that share a context go side by side, so that it is read once however small the cache is.
        order = sorted(range(len(requests)), key=lambda index: requests[index].context or [])
        return self._worker.submit(map(job, order), current_caller.get())

    def _reply(self, request: Request | ChatRequest, show: Callable[[str], object]) -> Job[Reply]:
        """Return the reply to one request, whose context may be read in several windows."""
        windows = self._windows(request)
        if not windows:
            return unscored(self.info, request, "too_long", "the context is past the limit for reading in windows")
        if windows[0] is request:
            return (yield from self._read(request, self._responder.task(request), show))
        assert isinstance(request, Request)
        whole_context = join_passages(request.context)
        replies = []
        for window in windows:
            task = replace(self._responder.task(window), whole_context=whole_context)
            reply = yield from self._read(window, task, show)
            replies.append(reply)
        return least_uncertain(replies, request)

    def _read(self, request: Request | ChatRequest, task: Task, show: Callable[[str], object]) -> Job[Reply]:
        result = yield from read_task(self._model, task, show)
        return self._responder.reply(request, task, result)

    def _windows(self, request: Request | ChatRequest) -> Sequence[Request | ChatRequest]:
        """Return a request for each window of a reread, if windows are on; otherwise the request itself."""
        if self._window_tokens and isinstance(request, Request) and request.answer is not None:
            return split_into_windows(request, self.info.template, self._model.encoder, self._window_tokens)
        return [request]
