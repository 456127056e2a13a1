"""The backend that runs the model in this process."""

from collections.abc import Iterator, Sequence

from ..engine.model import LanguageModel
from ..engine.task import Result
from ..errors import FeatureGapError, describe
from ..probe.choice import choose_probes
from ..probe.probe import Method, Probe
from .batcher import Batcher
from .judge import Judge
from .protocol import Backend, ChatRequest, Reply, Request, ScorerInfo, unscored
from .reading import read_stream, read_tasks
from .windows import least_uncertain, split_into_windows


class LocalBackend(Backend):
    def __init__(self, model: LanguageModel, probe: Probe | None, method: Method, window_tokens: int | None) -> None:
        if window_tokens is not None and not 0 < window_tokens <= model.window:
            raise FeatureGapError(f"window_tokens must lie between 1 and the model's {model.window:,}")
        self._model, self._window_tokens = model, window_tokens
        probes = choose_probes(model.name, model.fingerprint, probe, method)
        self._batcher: Batcher[Request | ChatRequest, Reply] = Batcher()
        own = probes["self"].info
        self._info = ScorerInfo(
            model=model.name,
            window=model.window,
            max_new_tokens=own.max_new_tokens,
            supports_tools="tools" in str(model.encoder.tokenizer.chat_template),
            template=own.template,
            probes={writer: probe.label for writer, probe in probes.items()},
            any_prompt=own.any_prompt,
        )
        self._judge = Judge(probes, self.info)

    @property
    def info(self) -> ScorerInfo:
        return self._info

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        for request in requests:
            self._judge.warn(request)
        try:
            return self._batcher.run(self._run_in_windows, requests)
        except Exception as error:  # the others in its batch run again without it
            return [unscored(self.info, request, "error", describe(error)) for request in requests]

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        self._judge.warn(request)
        task = self._judge.task(request)
        for event in read_stream(self._model, task):
            yield self._judge.reply(request, task, event) if isinstance(event, Result) else event

    def _run_in_windows(self, requests: list[Request | ChatRequest]) -> list[Reply]:
        split = [self._windows(request) for request in requests]
        parts = [part for windows in split for part in windows]
        replies: dict[int, Reply] = {}
        tasks = [self._judge.task(part) for part in parts]
        for results in read_tasks(self._model, tasks):
            replies |= {at: self._judge.reply(parts[at], tasks[at], result) for at, result in results.items()}
        in_order = (replies[index] for index in range(len(parts)))
        return [
            least_uncertain([next(in_order) for _ in windows])
            if windows
            else unscored(self.info, request, "too_long", "the context is past the limit for reading in windows")
            for request, windows in zip(requests, split, strict=True)
        ]

    def _windows(self, request: Request | ChatRequest) -> Sequence[Request | ChatRequest]:
        if self._window_tokens and isinstance(request, Request) and request.answer:
            return split_into_windows(request, self.info.template, self._model.encoder, self._window_tokens)
        return [request]
