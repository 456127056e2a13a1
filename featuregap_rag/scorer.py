"""`Scorer`, the one class to learn."""

import re
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal, get_args

from .backends.judge_band import is_unfinished
from .backends.protocol import Backend, ChatRequest, ReadAhead, Reply, Request, ScorerInfo, unscored
from .backends.protocol import off_the_loop as off_the_loop
from .errors import FeatureGapError, describe
from .sampling import Sampling
from .score import Score, Writer
from .telemetry import each_recorded, recorded
from .text.answers.structured import answer_text
from .text.logprobs import Logprobs, logprobs_of
from .text.passages import Context, passages_of
from .text.prompts.history import History, history_of
from .text.prompts.prompt import Message

if TYPE_CHECKING:
    from .probe.store import ProbeSource

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # JavaScript cuts strings between an emoji's two halves


class Scorer:
    """Answers from a context, or reads a given answer, and says how likely the answer is to be wrong.

    One scorer serves any number of threads and tasks, and batches the calls that overlap. What goes wrong with a row
    becomes its score's status, never an exception. A `context` is a text, or a list of texts, documents or nodes.
    `**sampling` takes the fields of `Sampling`.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @classmethod
    def load(
        cls,
        model: Any = None,
        probe: "ProbeSource | None" = None,
        *,
        tokenizer: Any = None,
        method: Literal["auto", "paper"] = "auto",
        device: str | None = None,
        dtype: Any = None,
        window_tokens: int | None = None,
        cache_bytes: int = 512 * 2**20,
    ) -> "Scorer":
        """Load a model (a hub name, a folder or a loaded object) and a probe (a folder or a hub repository).

        Without `model`, the probe's own is loaded. Without `probe`, the shipped one of `method` is used or, for a
        model that has none, the model-independent prior. With `window_tokens`, a given answer whose context is longer
        than that is reread in windows of whole passages.

        Up to `cache_bytes` of what was read is kept for later calls. A hub name is loaded at the commit that its probe
        records.
        """
        from .probe.choice import model_for, revision_for
        from .probe.fingerprint import LOGPROBS
        from .probe.store import load_probe

        loaded = None if probe is None else load_probe(probe)  # before the model, which takes far longer to fail
        if model_for(model, loaded) == LOGPROBS:
            return cls.from_logprobs(loaded)

        from .backends.local import LocalBackend
        from .engine.model import LanguageModel

        model = model_for(model, loaded)
        language_model = LanguageModel.load(model, tokenizer, device, dtype, revision_for(model, loaded))
        return cls(LocalBackend(language_model, loaded, method, window_tokens, cache_bytes))

    @classmethod
    def from_logprobs(cls, probe: "ProbeSource | None" = None) -> "Scorer":
        """Score from the `logprobs` that a server gave with its answer. This loads no model and imports no torch."""
        from .backends.logprobs import LogprobBackend
        from .probe.store import load_probe

        return cls(LogprobBackend(None if probe is None else load_probe(probe)))

    @classmethod
    def connect(cls, url: str, *, token: str | None = None, timeout: float = 120.0) -> "Scorer":
        """Use `featuregap serve` at `url`. This needs no torch, and gives `error` while the server is down.

        `token` is the server's `FEATUREGAP_TOKEN`. A call waits for a full server for up to `timeout` seconds.
        """
        from .backends.remote import RemoteBackend

        return cls(RemoteBackend(url, token, timeout))

    def with_judge(
        self, model: str, *, url: str, share: float = 0.2, threshold: float | None = None, timeout: float = 30.0
    ) -> "Scorer":
        """Return a scorer that asks `model`, at an OpenAI-compatible `url`, where the probe is least sure.

        At most `share` of the scored answers are sent, each with its question, passages and earlier messages. The key
        is read from `FEATUREGAP_JUDGE_KEY`. Give `threshold` if your policy has its own, so that the band lies around
        it. If the judge fails or takes more than `timeout` seconds, the probe's verdict stands.
        """
        from .backends.judge import Judge
        from .backends.judge_band import Band
        from .backends.judged import JudgedBackend

        if threshold is not None and not 0 <= threshold <= 1:
            raise FeatureGapError(f"the threshold must be from 0 to 1, not {threshold!r}")
        if not timeout > 0:
            raise FeatureGapError(f"the timeout must be a number of seconds above 0, not {timeout!r}")
        # A retry would be a call past the cap. The client waits longer than we do, so that lateness has one message.
        judge = Judge(model, url, retries=0, timeout=timeout + 1)
        return type(self)(JudgedBackend(self._backend, judge, Band(share), threshold, timeout))

    @property
    def info(self) -> ScorerInfo:
        """The model, its window, the prompt template and the probes."""
        return self._backend.info

    def answer(self, question: str, context: Context, *, history: History | None = None, **sampling: Any) -> Score:
        """Write an answer and score it in the same pass. The text is `score.answer`."""
        return self._run([self._to_answer(question, context, history, sampling)])[0]

    def score(
        self,
        question: str,
        context: Context,
        answer: Any,
        *,
        writer: Writer = "other",
        history: History | None = None,
        field: str | None = None,
        logprobs: Logprobs | None = None,
    ) -> Score:
        """Score an answer in one forward pass. `writer="self"` says that this scorer's model wrote it.

        `history` holds the conversation's earlier messages. The answer may be a dictionary or a pydantic object, of
        which `field` names the part to score. `logprobs` are the writer's, for a scorer from `from_logprobs`.
        """
        return self._run([self._to_score(question, context, answer, writer, history, field, logprobs)])[0]

    def read_ahead(
        self, question: str, context: Context, *, history: History | None = None, writer: Writer = "other"
    ) -> ReadAhead:
        """Start reading a context while its answer is still being written, and return at once.

        A later `score` or `answer` finds the work done. Give the handle's `add` each piece of the answer as it streams,
        and `cancel` it if no score will be asked for. Bad input is left for `score` to report.
        """
        try:
            request = _request(question, context, history, answer="", writer=writer)
        except (FeatureGapError, ValueError):
            return ReadAhead()
        return self._backend.read_ahead(request)

    def answer_batch(self, rows: Iterable[tuple[str, Context]], **sampling: Any) -> list[Score]:
        """`answer` for each question and context."""
        Sampling(**sampling)
        return self._run([self._to_answer(question, context, None, sampling) for question, context in rows])

    def score_batch(self, rows: Iterable[tuple[str, Context, Any]], *, writer: Writer = "other") -> list[Score]:
        """`score` for each question, context and answer."""
        return self._run([self._to_score(question, context, answer, writer) for question, context, answer in rows])

    def stream(
        self, question: str, context: Context, *, history: History | None = None, **sampling: Any
    ) -> Iterator[str | Score]:
        """Pieces of the answer as they are written, then its score."""
        request = self._to_answer(question, context, history, sampling)
        for event in [request] if isinstance(request, Reply) else self._backend.stream(request):
            yield recorded(request, event).score if isinstance(event, Reply) else event

    def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Message] = (),
        question: str | None = None,
        context: Context | None = None,
        **sampling: Any,
    ) -> Reply:
        """Reply to an app's own messages, and score the reply against the question and passages found in them.

        Pass `question` and `context` where you know them: they are then looked for, and not guessed.
        """
        request = _chat_request(messages, tools, question, context, **sampling)
        return recorded(request, self._backend.run([request])[0])

    def stream_chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Message] = (),
        question: str | None = None,
        context: Context | None = None,
        **sampling: Any,
    ) -> Iterator[str | Reply]:
        """As `chat`: pieces of text, then the reply."""
        request = _chat_request(messages, tools, question, context, **sampling)
        return (recorded(request, event) for event in self._backend.stream(request))

    async def aanswer(
        self, question: str, context: Context, *, history: History | None = None, **sampling: Any
    ) -> Score:
        """As `answer`. Like every async form, it stops its work when it is cancelled."""
        return (await self._arun([self._to_answer(question, context, history, sampling)]))[0]

    async def ascore(self, question: str, context: Context, answer: Any, **options: Any) -> Score:
        """As `score`."""
        return (await self._arun([self._to_score(question, context, answer, **options)]))[0]

    async def aanswer_batch(self, rows: Iterable[tuple[str, Context]], **sampling: Any) -> list[Score]:
        """As `answer_batch`."""
        Sampling(**sampling)
        return await self._arun([self._to_answer(question, context, None, sampling) for question, context in rows])

    async def ascore_batch(self, rows: Iterable[tuple[str, Context, Any]], *, writer: Writer = "other") -> list[Score]:
        """As `score_batch`."""
        requests = [self._to_score(question, context, answer, writer) for question, context, answer in rows]
        return await self._arun(requests)

    async def astream(
        self, question: str, context: Context, *, history: History | None = None, **sampling: Any
    ) -> AsyncGenerator[str | Score, None]:
        """As `stream`."""
        request = self._to_answer(question, context, history, sampling)
        if isinstance(request, Reply):
            yield recorded(request, request).score
            return
        async with aclosing(self._backend.astream(request)) as events:
            async for event in events:
                yield recorded(request, event).score if isinstance(event, Reply) else event

    async def achat(self, messages: Sequence[Message], **options: Any) -> Reply:
        """As `chat`."""
        request = _chat_request(messages, **options)
        return recorded(request, (await self._backend.arun([request]))[0])

    def astream_chat(self, messages: Sequence[Message], **options: Any) -> AsyncGenerator[str | Reply, None]:
        """As `stream_chat`."""
        request = _chat_request(messages, **options)
        return each_recorded(request, self._backend.astream(request))

    def __deepcopy__(self, _memo: dict) -> "Scorer":
        return self  # frameworks copy their components; the weights must not be

    def _to_answer(
        self, question: str, context: Context, history: History | None, sampling: dict[str, Any]
    ) -> Request | Reply:
        settings = Sampling(**sampling)
        try:
            return _request(question, context, history, sampling=settings)
        except FeatureGapError as error:
            return unscored(self.info, Request(question="", context=[]), "error", describe(error))

    def _to_score(
        self,
        question: str,
        context: Context,
        answer: Any,
        writer: Writer = "other",
        history: History | None = None,
        field: str | None = None,
        logprobs: Logprobs | None = None,
    ) -> Request | Reply:
        if writer not in get_args(Writer):
            raise FeatureGapError(f"writer must be 'self' or 'other', not {writer!r}")
        try:
            given = logprobs_of(logprobs) if logprobs is not None and self.info.needs_logprobs else None
            fields = {"writer": writer, "logprobs": given, "unfinished": is_unfinished.get()}
            return _request(question, context, history, answer=answer_text(answer, field), **fields)
        except FeatureGapError as error:
            blank = Request(question="", context=[], answer="", writer=writer)
            return unscored(self.info, blank, "error", describe(error))

    def _run(self, requests: list[Request | Reply]) -> list[Score]:
        return _scores(requests, self._backend.run([request for request in requests if isinstance(request, Request)]))

    async def _arun(self, requests: list[Request | Reply]) -> list[Score]:
        return _scores(
            requests, await self._backend.arun([request for request in requests if isinstance(request, Request)])
        )


def _scores(requests: list[Request | Reply], replies: list[Reply]) -> list[Score]:
    rest = iter(replies)
    return [recorded(request, request if isinstance(request, Reply) else next(rest)).score for request in requests]


def _request(question: str, context: Context, history: History | None, **fields: Any) -> Request:
    if not isinstance(question, str):
        raise FeatureGapError(f"the question must be text, not {type(question).__name__}")
    fields |= {"question": question, "context": passages_of(context), "history": history_of(history)}
    return Request(**_mended(fields))


def _chat_request(
    messages: Sequence[Message],
    tools: Sequence[Message] = (),
    question: str | None = None,
    context: Context | None = None,
    **sampling: Any,
) -> ChatRequest:
    known = {"question": question, "context": None if context is None else passages_of(context)}
    return ChatRequest.model_validate(_mended({"messages": messages, "tools": tools, "sampling": sampling, **known}))


def _mended(value: Any) -> Any:
    """With U+FFFD for half a character, which no tokenizer or JSON writer takes. Offsets stay as they are."""
    if isinstance(value, dict):
        return {key: _mended(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(inner) for inner in value]
    return _HALF_A_CHARACTER.sub("\ufffd", value) if isinstance(value, str) else value
