"""What a local model's probes make of requests: the task for each, and the reply to its result."""

import warnings

from ..engine.task import Result, Task
from ..errors import FeatureGapWarning
from ..probe.choice import language_warning, poorly_read, prior_warning
from ..probe.probe import Probe
from ..score import Mode, Score, Sentence, Writer
from ..signals.reading import read
from ..signals.trace import Trace
from ..text.language import Language
from ..text.prompts.prompt import Prompt
from ..text.words import sentence_spans
from .protocol import ChatRequest, Reply, Request, ScorerInfo
from .scoring import score_of

_MAX_SENTENCES = 64  # where answers are read whole, each costs a reading of the whole context


class Responder:
    """Holds a probe for each kind of writer, and gives each warning once."""

    def __init__(self, probes: dict[Writer, Probe], info: ScorerInfo) -> None:
        self._probes = probes
        self._info = info
        self._warned: set[str] = set()

    def task(self, request: Request | ChatRequest) -> Task:
        """Return what the engine must do for the request."""
        length = request.sampling.max_new_tokens or self._info.max_new_tokens
        sampling = request.sampling.model_copy(update={"max_new_tokens": length})
        probe = self._probes[_writer(request)]
        sources = tuple(probe.sources)
        reads = probe.info.reads
        if isinstance(request, Request):
            return Task.from_template(
                probe.info.template,
                request.question,
                request.context,
                request.history,
                sources=sources,
                answer=request.answer,
                sampling=sampling,
                reads=reads,
                logprobs=request.logprobs,
                checker=probe.checker,
            )
        messages = [message.model_dump() for message in request.messages]
        prompt = self._info.prompt_in(messages, request.question, request.context)
        if prompt and (self._info.any_prompt or not request.tools):
            return Task(prompt, sources, sampling=sampling, tools=request.tools, reads=reads, checker=probe.checker)
        return Task(list(messages), sources=(), sampling=sampling, tools=request.tools)  # answered, but not scored

    def reply(self, request: Request | ChatRequest, task: Task, result: Result) -> Reply:
        """Return the reply to the request, with the score of its task's result."""
        probe = self._probes[_writer(request)]
        mode: Mode = "same_pass" if task.answer is None else "reread"
        status = result.status
        detail = result.detail
        if status == "scored" and (result.trace or result.reading) and isinstance(task.prompt, Prompt):
            score = self._score(probe, task.prompt, result, mode, is_chat=isinstance(request, ChatRequest))
        else:
            if status == "scored" and isinstance(request, ChatRequest):
                status = "no_context"
                detail = self._why_unread(request)
            score = probe.label.unscored(status, detail or status, mode, result.answer, result.truncated)
        return Reply(
            score=score,
            input_tokens=result.input_tokens,
            output_tokens=result.output_tokens,
            tool_calls=result.tool_calls,
            reasoning=result.reasoning,
        )

    def warn(self, request: Request | ChatRequest) -> None:
        """Warn of what is known before the model runs. Call it on the caller's thread, where their filters apply."""
        warning = prior_warning(self._probes[_writer(request)], self._info.model)
        if warning:
            self._warn_once(warning)

    def _why_unread(self, request: ChatRequest) -> str:
        """Return why a chat was answered but not scored."""
        messages = [message.model_dump() for message in request.messages]
        if self._info.template.match(messages) and not request.tools:
            return "the prompt's context or question is empty, or is not the given one"
        if self._info.any_prompt:
            return "no question and passages were found in the messages"
        if request.tools:
            return "the prompt has tools bound, so it is not the probe's template"
        return "the prompt is not the probe's template; calibrate with --prompt to score it in the same pass"

    def _score(self, probe: Probe, prompt: Prompt, result: Result, mode: Mode, is_chat: bool) -> Score:
        language = Language.of(prompt.question, prompt.context)
        unread = poorly_read(probe, language)
        if unread:
            why = f"{self._info.model} reads {unread.name} too poorly to score it; use another model"
            return probe.label.unscored("error", why, mode, result.answer, result.truncated)
        lacks_attention = "attention" in probe.sources and "attention" not in result.reading
        if lacks_attention:
            self._warn_once("this model's attention cannot be read, so scores lack that signal; load it with SDPA")
        sentences = []
        if not probe.claims and result.trace:
            sentences = _score_sentences(probe, result.trace)
        score = score_of(probe, result.reading, prompt.question, prompt.passages, result.answer, mode, sentences)
        warning = language_warning(probe, language)
        if warning:
            self._warn_once(warning)
        # A calibrated probe is valid for the prompt that it was calibrated with.
        has_own_prompt = not is_chat or bool(probe.info.template.match(prompt.messages))
        calibrated = score.calibrated and has_own_prompt and not warning and not lacks_attention
        return score.model_copy(update={"truncated": result.truncated, "detail": warning, "calibrated": calibrated})

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, FeatureGapWarning, stacklevel=6)


def _score_sentences(probe: Probe, trace: Trace) -> list[Sentence]:
    """Return each sentence's score, by applying a probe that reads answers whole to that sentence's positions."""
    spans = sentence_spans(trace.answer)
    if not 1 < len(spans) <= _MAX_SENTENCES:
        return []
    sentences = []
    for start, end in spans:
        reading = read(trace.part((start, end)), probe.sources)
        uncertainty = probe.uncertainty(probe.contributions(reading))
        sentences.append(Sentence(start=start, end=end, uncertainty=uncertainty))
    return sentences


def _writer(request: Request | ChatRequest) -> Writer:
    """Return who wrote the request's answer; "self" if the model is yet to write it."""
    if isinstance(request, Request) and request.answer is not None:
        return request.writer
    return "self"
