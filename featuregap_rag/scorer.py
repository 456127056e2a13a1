"""`Scorer`, the one class to learn."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from .backends.protocol import Backend, ChatRequest, Reply, Request, ScorerInfo, unscored
from .errors import FeatureGapError, describe
from .sampling import Sampling
from .score import Score, Writer
from .text.history import History, history_of
from .text.logprobs import Logprobs, logprobs_of
from .text.passages import Context, passages_of
from .text.prompt import Message
from .text.structured import answer_text

if TYPE_CHECKING:
    from .probe.store import ProbeSource

Event = TypeVar("Event")


class Scorer:
    """Answers from a context, or reads a given answer, and says how likely the answer is to be wrong.

    One scorer serves any number of threads and tasks, and batches the calls that overlap. What goes wrong with a row
    becomes its score's status, never an exception. `**sampling` takes `max_new_tokens`, `temperature`, `top_p`,
    `top_k`, `seed` and `stop`.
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
    ) -> "Scorer":
        """Load a model (a hub name, a folder or a loaded object) and a probe (a folder or a hub repository).

        Without `model`, the probe's own is loaded. Without `probe`, the shipped one of `method` is used or, for a
        model that has none, the model-independent prior. With `window_tokens`, a given answer whose context is longer
        than that is reread in windows of whole passages.
        """
        from .probe.choice import model_for
        from .probe.store import load_probe

        loaded = None if probe is None else load_probe(probe)  # before the model, which takes far longer to fail

        from .backends.local import LocalBackend
        from .engine.model import LanguageModel

        language_model = LanguageModel.load(model_for(model, loaded), tokenizer, device, dtype)
        return cls(LocalBackend(language_model, loaded, method, window_tokens))

    @classmethod
    def connect(cls, url: str, *, token: str | None = None, timeout: float = 120.0) -> "Scorer":
        """Use `featuregap serve` at `url`. This needs no torch, and gives `error` while the server is down."""
        from .backends.remote import RemoteBackend

        return cls(RemoteBackend(url, token, timeout))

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
            yield event.score if isinstance(event, Reply) else event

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
        return self._backend.run([_chat_request(messages, tools, question, context, sampling)])[0]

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
        return self._backend.stream(_chat_request(messages, tools, question, context, sampling))

    async def aanswer(self, question: str, context: Context, **options: Any) -> Score:
        return await asyncio.to_thread(self.answer, question, context, **options)

    async def ascore(self, question: str, context: Context, answer: Any, **options: Any) -> Score:
        return await asyncio.to_thread(self.score, question, context, answer, **options)

    async def aanswer_batch(self, rows: Iterable[tuple[str, Context]], **sampling: Any) -> list[Score]:
        return await asyncio.to_thread(self.answer_batch, rows, **sampling)

    async def ascore_batch(self, rows: Iterable[tuple[str, Context, Any]], *, writer: Writer = "other") -> list[Score]:
        return await asyncio.to_thread(self.score_batch, rows, writer=writer)

    def astream(self, question: str, context: Context, **options: Any) -> AsyncIterator[str | Score]:
        return off_the_loop(self.stream(question, context, **options))

    def __deepcopy__(self, _memo: dict) -> "Scorer":
        return self  # frameworks copy their components; the weights must not be

    def _to_answer(
        self, question: str, context: Context, history: History | None, sampling: dict[str, Any]
    ) -> Request | Reply:
        settings = Sampling(**sampling)
        try:
            return _request(question, context, history, sampling=settings)
        except (FeatureGapError, UnicodeError) as error:
            return unscored(self.info, Request(question="", context=[]), "error", describe(error))

    def _to_score(
        self,
        question: str,
        context: Context,
        answer: Any,
        writer: Writer,
        history: History | None = None,
        field: str | None = None,
        logprobs: Logprobs | None = None,
    ) -> Request | Reply:
        if writer not in get_args(Writer):
            raise FeatureGapError(f"writer must be 'self' or 'other', not {writer!r}")
        try:
            given = logprobs_of(logprobs) if logprobs is not None and self.info.needs_logprobs else None
            return _request(
                question, context, history, answer=answer_text(answer, field), writer=writer, logprobs=given
            )
        except (FeatureGapError, UnicodeError) as error:
            blank = Request(question="", context=[], answer="", writer=writer)
            return unscored(self.info, blank, "error", describe(error))

    def _run(self, requests: list[Request | Reply]) -> list[Score]:
        replies = iter(self._backend.run([request for request in requests if isinstance(request, Request)]))
        return [(request if isinstance(request, Reply) else next(replies)).score for request in requests]


def _request(question: str, context: Context, history: History | None, **fields: Any) -> Request:
    if not isinstance(question, str):
        raise FeatureGapError(f"the question must be text, not {type(question).__name__}")
    passages, turns = passages_of(context), history_of(history)
    for text in (question, fields.get("answer", ""), *passages, *(turn["content"] for turn in turns)):
        text.encode()
    return Request(question=question, context=passages, history=turns, **fields)


def _chat_request(
    messages: Sequence[Message],
    tools: Sequence[Message],
    question: str | None,
    context: Context | None,
    sampling: dict[str, Any],
) -> ChatRequest:
    known = {"question": question, "context": None if context is None else passages_of(context)}
    return ChatRequest.model_validate({"messages": messages, "tools": tools, "sampling": sampling, **known})


async def off_the_loop(events: Iterator[Event]) -> AsyncGenerator[Event, None]:
    """Advance a blocking iterator in a thread, one step at a time, so that a reader who leaves stops the work."""
    while (event := await asyncio.to_thread(lambda: next(events, None))) is not None:
        yield event
