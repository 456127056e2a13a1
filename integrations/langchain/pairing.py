"""Finds, in a tree of runs, the question and the documents that a model call was given."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..draft import Draft
from ..evidence import Evidence, EvidenceRule, Passage
from ..evidence.passages import squash
from .messages import history_in, is_injected, last_question, text_in
from .passages import Shown
from .tool_results import Traced, conversation

QUESTION_KEYS = ("question", "input", "query")

_HISTORY_KEYS = ("chat_history", "history")
_KEPT_PER_RUN = 256  # a graph may loop for ever


@dataclass(frozen=True)
class Asked:
    """What a chain's input says."""

    question: str
    history: Sequence[Any] = ()
    is_follow_up: bool = False  # also where the app has joined its history into text

    @classmethod
    def of(cls, inputs: Any) -> "Asked | None":
        if not isinstance(inputs, Mapping):
            return cls(inputs) if isinstance(inputs, str) and inputs else None
        question = next(filter(None, (inputs[key] for key in QUESTION_KEYS if isinstance(inputs.get(key), str))), None)
        earlier = next(filter(None, map(inputs.get, _HISTORY_KEYS)), ())
        return cls(question, history_in(earlier), bool(earlier)) if question else None


def _recent() -> deque[Any]:
    return deque(maxlen=_KEPT_PER_RUN)


@dataclass(eq=False)
class Run:
    """Each list holds what happened anywhere below the run."""

    id: UUID
    parent: "Run | None"
    query: str | None = None  # set on a retriever's run
    is_tool: bool = False
    has_searched: bool = False  # a retriever ran below it, outside any tool
    retrievals: deque[tuple[str, Sequence[Document]]] = field(default_factory=_recent)
    inputs: deque[Asked] = field(default_factory=_recent)  # only its own and its children's
    said: deque[str] = field(default_factory=_recent)  # on a tool's run and on a root: models' words
    inner: deque[Passage] = field(default_factory=_recent)  # on a tool's run: other tools' evidence
    turn: Evidence | None = None  # an agent's, which outlasts a summary of its messages
    prompt: tuple[str, ...] = ()  # set on a model call that may be an answer
    evidence: Evidence | None = None
    draft: Draft | None = None
    waiting: list[tuple["Run", AIMessage]] = field(default_factory=list)  # on a root: replies that may be answers

    def ancestors(self) -> Iterator["Run"]:
        run = self.parent
        while run:
            yield run
            run = run.parent

    @property
    def root(self) -> "Run":
        return [self, *self.ancestors()][-1]

    @property
    def is_inside_retriever(self) -> bool:
        return any(run.query is not None for run in self.ancestors())


def pair(
    call: Run,
    messages: Sequence[BaseMessage],
    rule: EvidenceRule,
    traced: Traced,
    has_tools: bool,
    typed: str | None = None,
) -> Evidence:
    """Return a model call's evidence. `typed` is the user's own message, where the caller knows it."""
    scope = list(takewhile(lambda run: not run.is_tool, call.ancestors()))  # not a calling agent's
    found = _retrieved(call, messages)
    asked = next((run.inputs[-1] for run in call.ancestors() if run.inputs), None)
    asked_at, last_message = last_question(messages)
    if any(isinstance(message, ToolMessage) for message in messages[asked_at + 1 :]):
        asked = None
    is_rewritten = typed is not None and asked_at >= 0 and typed != last_message

    question = None
    retrieved = None
    if found:
        question = found.asked
        retrieved = found.passages
    elif any(run.has_searched for run in scope):
        retrieved = []
    if is_rewritten:
        question = typed
    elif asked and not found:
        question = asked.question
    evidence = rule.gather(
        conversation(messages, traced, is_typed=not is_rewritten),
        question=question,
        retrieved=retrieved,
        said=list(call.root.said),
        has_tools=has_tools,
        before_summary=next((run.turn for run in scope if run.turn), None),
    )
    for run in scope:
        run.turn = evidence

    inputs = [given for run in call.ancestors() for given in reversed(run.inputs)] if found or asked else []
    history = next((given.history for given in inputs if given.history), evidence.history)
    # A follow-up's query was rewritten to stand alone, which says more than the history can.
    if found and (history or any(given.is_follow_up for given in inputs)):
        return replace(evidence, question=found.question, asked=evidence.question, history=history)
    return replace(evidence, history=history)


def _retrieved(call: Run, messages: Sequence[BaseMessage]) -> Evidence | None:
    """Return the documents that stand in the prompt, with their query as the question. The nearest search counts."""
    if not any(run.retrievals for run in call.ancestors()):
        return None
    written = [message for message in messages if not isinstance(message, AIMessage | ToolMessage)]
    prompt = Shown("\0".join(text_in(message) for message in written if not is_injected(message)))
    inputs: list[Asked] = []
    for run in call.ancestors():
        inputs += reversed(run.inputs)
        documents = [document for _, found in reversed(run.retrievals) for document in found]
        shown = [passage.document.page_content for passage in prompt.passages(documents)]
        if not shown:
            continue
        query, _ = max(reversed(run.retrievals), key=lambda search: _count_shown(search[1], shown))
        questions = (given.question for given in inputs if prompt.has(given.question))
        asked = next((text for text in questions if squash(shown[0]) not in squash(text)), query)
        return Evidence(query, prompt.passages(documents, asked), asked=asked)
    return None


def _count_shown(documents: Sequence[Document], shown: Sequence[str]) -> int:
    return sum(document.page_content in shown for document in documents)
