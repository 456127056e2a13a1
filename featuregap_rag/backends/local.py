"""The backend that runs the model in this process."""

import warnings
from collections.abc import Iterator, Sequence

from ..engine.model import LanguageModel
from ..engine.task import Result, Task
from ..errors import FeatureGapError, FeatureGapWarning, describe
from ..probe.choice import choose_probes, writer_warning
from ..probe.probe import Method, Probe
from ..score import Mode, Score, Sentence, Writer
from ..signals.reading import read
from ..signals.trace import Trace
from ..text.passages import join_passages
from ..text.words import sentence_spans
from .batcher import Batcher
from .protocol import ChatRequest, Reply, Request, ScorerInfo, unscored
from .reading import read_stream, read_tasks
from .windows import least_uncertain, split_into_windows

_MAX_SENTENCES = 64  # where answers are read whole, each costs a reading of the whole context


class LocalBackend:
    def __init__(self, model: LanguageModel, probe: Probe | None, method: Method, window_tokens: int | None) -> None:
        if window_tokens is not None and not 0 < window_tokens <= model.window:
            raise FeatureGapError(f"window_tokens must lie between 1 and the model's {model.window:,}")
        self._model, self._window_tokens = model, window_tokens
        self._probes = choose_probes(model.name, model.fingerprint, probe, method)
        self._batcher: Batcher[Request | ChatRequest, Reply] = Batcher()
        self._warned: set[str] = set()
        own = self._probes["self"].info
        self.info = ScorerInfo(
            model=model.name,
            window=model.window,
            max_new_tokens=own.max_new_tokens,
            supports_tools="tools" in str(model.encoder.tokenizer.chat_template),
            template=own.template,
            probes={writer: probe.label for writer, probe in self._probes.items()},
        )

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        for request in requests:
            self._check_writer(request)
        try:
            return self._batcher.run(self._run_in_windows, requests)
        except Exception as error:  # the others in its batch run again without it
            return [unscored(self.info, request, "error", describe(error)) for request in requests]

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        self._check_writer(request)
        for event in read_stream(self._model, self._task(request)):
            yield self._reply(request, event) if isinstance(event, Result) else event

    def _run_in_windows(self, requests: list[Request | ChatRequest]) -> list[Reply]:
        split = [self._windows(request) for request in requests]
        parts = [part for windows in split for part in windows]
        replies: dict[int, Reply] = {}
        for results in read_tasks(self._model, [self._task(part) for part in parts]):
            replies |= {index: self._reply(parts[index], result) for index, result in results.items()}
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

    def _task(self, request: Request | ChatRequest) -> Task:
        length = request.sampling.max_new_tokens or self.info.max_new_tokens
        sampling = request.sampling.model_copy(update={"max_new_tokens": length})
        probe = self._probes[_writer(request)]
        sources, reads = tuple(probe.sources), probe.info.reads
        if isinstance(request, Request):
            prompt = self.info.template.fill(request.question, join_passages(request.context))
            return Task(prompt, sources, request.answer, sampling, reads=reads)
        messages = [message.model_dump() for message in request.messages]
        matched = None if request.tools else self.info.template.match(messages)
        if matched and matched.context and matched.question:
            return Task(matched, sources, sampling=sampling, reads=reads)
        return Task(list(messages), (), None, sampling, request.tools)

    def _reply(self, request: Request | ChatRequest, result: Result) -> Reply:
        probe = self._probes[_writer(request)]
        mode: Mode = "reread" if isinstance(request, Request) and request.answer is not None else "same_pass"
        status, detail = result.status, result.detail
        score = None
        if status == "scored" and result.trace:
            score = self._score(probe, result, mode)
        elif status == "scored" and isinstance(request, ChatRequest):
            status, detail = "no_context", self._why_unread(request)
        score = score or probe.label.unscored(status, detail or status, mode, result.answer, result.truncated)
        return Reply(score=score, input_tokens=result.input_tokens, output_tokens=result.output_tokens)

    def _why_unread(self, request: ChatRequest) -> str:
        if request.tools:
            return "the prompt has tools bound, so it is not the probe's template"
        if self.info.template.match([message.model_dump() for message in request.messages]):
            return "the prompt's context or question is empty"
        return "the prompt is not the probe's template; calibrate with --prompt to score it in the same pass"

    def _score(self, probe: Probe, result: Result, mode: Mode) -> Score:
        reading, trace = result.reading, result.trace
        assert trace is not None
        if "attention" in probe.sources and "attention" not in reading:
            self._warn_once("this model's attention cannot be read, so scores lack that signal; load it with SDPA")
        contributions = probe.contributions(reading)
        uncertainty = probe.uncertainty(contributions)
        return Score(
            answer=result.answer,
            uncertainty=uncertainty,
            accepted=uncertainty < probe.info.threshold,
            status="scored",
            contributions=contributions,
            mode=mode,
            truncated=result.truncated,
            sentences=probe.sentences(reading, contributions) if probe.claims else _sentences_alone(probe, trace),
            **probe.label.model_dump(),
        )

    def _check_writer(self, request: Request | ChatRequest) -> None:
        writer = _writer(request)
        if warning := writer_warning(self._probes[writer], writer):
            self._warn_once(warning)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, FeatureGapWarning, stacklevel=6)


def _sentences_alone(probe: Probe, trace: Trace) -> list[Sentence]:
    """A probe that reads answers whole is applied to each sentence's positions."""
    spans = sentence_spans(trace.answer)
    if not 1 < len(spans) <= _MAX_SENTENCES:
        return []
    scores = (probe.uncertainty(probe.contributions(read(trace.part(span), probe.sources))) for span in spans)
    return [Sentence(start=start, end=end, uncertainty=each) for (start, end), each in zip(spans, scores, strict=True)]


def _writer(request: Request | ChatRequest) -> Writer:
    return request.writer if isinstance(request, Request) and request.answer is not None else "self"
