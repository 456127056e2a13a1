"""What a `Scorer` asks of the model behind it, in this process or over HTTP."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ..sampling import Sampling
from ..score import ProbeLabel, Score, Status, Writer
from ..text.logprobs import TokenLogprob
from ..text.passages import PASSAGE_SEPARATOR
from ..text.prompts.finding import find_prompt
from ..text.prompts.prompt import Message, Prompt, Template

MAX_ROWS_PER_CALL = 32  # over HTTP

#: Whom the server is working for. Callers share nothing in the cache, or a fast reply would reveal another's text.
current_caller: ContextVar[str] = ContextVar("featuregap_caller", default="")

Event = TypeVar("Event")


class Request(BaseModel):
    """A question and its passages. Without `answer`, the model writes one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: str
    context: list[str]
    answer: str | None = None
    writer: Writer = "other"
    history: list[dict[str, str]] = []  # as `history_of` gives it
    logprobs: list[TokenLogprob] | None = None
    unfinished: bool = False  # the answer is still being written, so no judge is asked
    sampling: Sampling = Sampling()


class ChatMessage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")  # tool calls and their ids go to the chat template

    role: str
    content: str


class ChatRequest(BaseModel):
    """An app's own messages. The reply is scored if a question and passages, or the given ones, are found in them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[dict[str, Any]] = []
    question: str | None = None
    context: list[str] | None = None
    sampling: Sampling = Sampling()


class Reply(BaseModel):
    """What `chat` gives. The text is `score.answer`, which holds neither the tool calls nor the reasoning."""

    model_config = ConfigDict(frozen=True)

    score: Score
    input_tokens: int = 0
    output_tokens: int = 0  # with the reasoning
    tool_calls: list[dict[str, Any]] = []  # each has a `name` and a dictionary of `arguments`
    reasoning: str = ""


NO_PROBE = ProbeLabel(probe_id="unknown", threshold=0.5, calibrated=False)


class ScorerInfo(BaseModel):
    """What a scorer has loaded."""

    model_config = ConfigDict(frozen=True)

    model: str
    window: int  # in tokens, for the prompt and the answer together
    max_new_tokens: int  # unless a call gives its own
    supports_tools: bool
    template: Template
    probes: dict[Writer, ProbeLabel]  # each one's `probe_id`, `threshold` and `calibrated`
    any_prompt: bool = False  # the same pass is scored under an app's own prompt too
    needs_logprobs: bool = False  # it has no model

    def prompt_in(
        self, messages: Sequence[Message], question: str | None = None, passages: Sequence[str] | None = None
    ) -> Prompt | None:
        """What a reply to these messages is scored against; None if it cannot be scored in the same pass."""
        matched = self.template.match(messages)
        if not (self.any_prompt or matched):
            return None
        if matched and not (matched.question and matched.context):
            return None
        if matched and passages is None:
            return replace(matched, passages=tuple(matched.context.split(PASSAGE_SEPARATOR)))
        return find_prompt(messages, question or (matched.question if matched else None), passages)


class ReadAhead:
    """A context that is being read before its answer is known. As a context manager, it cancels on exit."""

    def add(self, piece: str) -> None:
        """Tell it the next piece of the answer. Returns at once."""

    def cancel(self) -> None:
        """Stop what is unfinished. What has been read stays in the cache."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.cancel()


class Backend(ABC):
    """Unless a backend knows better, its async forms take a thread and it reads nothing ahead."""

    @property
    @abstractmethod
    def info(self) -> ScorerInfo: ...

    @abstractmethod
    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        """One reply a request, in order. A failure is a reply with the status `error`."""

    @abstractmethod
    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        """Pieces of text, then the reply."""

    async def arun(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        return await asyncio.to_thread(self.run, requests)

    def astream(self, request: Request | ChatRequest) -> AsyncGenerator[str | Reply, None]:
        return off_the_loop(self.stream(request))

    def read_ahead(self, request: Request) -> ReadAhead:
        """`request.answer` is what is known of the answer so far. Returns at once."""
        return ReadAhead()


async def off_the_loop(events: Iterator[Event]) -> AsyncGenerator[Event, None]:
    """Advance a blocking iterator in a thread, one step at a time, so that a reader who leaves stops the work."""
    while (event := await asyncio.to_thread(lambda: next(events, None))) is not None:
        yield event


def unscored(info: ScorerInfo, request: Request | ChatRequest, status: Status, detail: str) -> Reply:
    if isinstance(request, Request) and request.answer is not None:
        return Reply(score=info.probes[request.writer].unscored(status, detail, "reread", request.answer))
    return Reply(score=info.probes["self"].unscored(status, detail, "same_pass"))
