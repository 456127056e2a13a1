"""What a local model's probes make of requests: the task for each, and the reply to its result."""

import warnings

from ..engine.task import Result, Task
from ..errors import FeatureGapWarning
from ..probe.choice import language_warning, prior_warning, writer_warning
from ..probe.probe import Probe
from ..score import Mode, Score, Sentence, Writer
from ..signals.reading import read
from ..signals.trace import Trace
from ..text.language import Language
from ..text.prompt import Prompt
from ..text.words import sentence_spans
from .protocol import ChatRequest, Reply, Request, ScorerInfo
from .scoring import score_of

_MAX_SENTENCES = 64  # where answers are read whole, each costs a reading of the whole context


class Responder:
    def __init__(self, probes: dict[Writer, Probe], info: ScorerInfo) -> None:
        self._probes, self._info = probes, info
        self._warned: set[str] = set()

    def task(self, request: Request | ChatRequest) -> Task:
        length = request.sampling.max_new_tokens or self._info.max_new_tokens
        sampling = request.sampling.model_copy(update={"max_new_tokens": length})
        probe = self._probes[_writer(request)]
        sources, reads = tuple(probe.sources), probe.info.reads
        if isinstance(request, Request):
            template = probe.info.template
            prompt = template.fill(request.question, request.context, request.history)
            if probe.checker and request.answer is not None:
                prompt = template.to_check(request.question, request.context, request.history)
            return Task(prompt, sources, request.answer, sampling, (), reads, request.logprobs, probe.checker)
        messages = [message.model_dump() for message in request.messages]
        found = self._info.prompt_in(messages, request.question, request.context)
        if found and (self._info.any_prompt or not request.tools):
            return Task(found, sources, None, sampling, request.tools, reads, checker=probe.checker)
        return Task(list(messages), (), None, sampling, request.tools)

    def reply(self, request: Request | ChatRequest, task: Task, result: Result) -> Reply:
        probe = self._probes[_writer(request)]
        mode: Mode = "same_pass" if task.answer is None else "reread"
        status, detail = result.status, result.detail
        score = None
        if status == "scored" and (result.trace or result.reading) and isinstance(task.prompt, Prompt):
            score = self._score(probe, task.prompt, result, mode, isinstance(request, ChatRequest))
        elif status == "scored" and isinstance(request, ChatRequest):
            status, detail = "no_context", self._why_unread(request)
        score = score or probe.label.unscored(status, detail or status, mode, result.answer, result.truncated)
        return Reply(
            score=score,
            input_tokens=result.input_tokens,
            output_tokens=result.output_tokens,
            tool_calls=result.tool_calls,
            reasoning=result.reasoning,
        )

    def warn(self, request: Request | ChatRequest) -> None:
        """Of what is known before the model runs. Call it on the caller's thread, where the caller's filters apply."""
        writer = _writer(request)
        probe = self._probes[writer]
        for warning in filter(None, (writer_warning(probe, writer), prior_warning(probe, self._info.model))):
            self._warn_once(warning)

    def _why_unread(self, request: ChatRequest) -> str:
        if self._info.template.match([message.model_dump() for message in request.messages]) and not request.tools:
            return "the prompt's context or question is empty, or is not the given one"
        if self._info.any_prompt:
            return "no question and passages were found in the messages"
        if request.tools:
            return "the prompt has tools bound, so it is not the probe's template"
        return "the prompt is not the probe's template; calibrate with --prompt to score it in the same pass"

    def _score(self, probe: Probe, prompt: Prompt, result: Result, mode: Mode, is_chat: bool) -> Score:
        if "attention" in probe.sources and "attention" not in result.reading:
            self._warn_once("this model's attention cannot be read, so scores lack that signal; load it with SDPA")
        sentences = []
        if not probe.claims and result.trace:
            sentences = _sentences_alone(probe, result.trace)
        score = score_of(probe, result.reading, prompt.question, prompt.passages, result.answer, mode, sentences)
        if detail := language_warning(probe, Language.of(prompt.question, prompt.context), self._info.model):
            self._warn_once(detail)
        # A user's labels vouch for the probabilities under the prompt that they were read with.
        is_as_fitted = not is_chat or bool(probe.info.template.match(prompt.messages))
        found = {"truncated": result.truncated, "detail": detail}
        return score.model_copy(update=found | {"calibrated": score.calibrated and is_as_fitted and not detail})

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
