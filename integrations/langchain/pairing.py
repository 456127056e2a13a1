"""Finds, in a tree of runs, the question and the documents that a model call was given."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from ..draft import Draft
from ..grounds import Grounds
from .messages import history_before_question, history_in, is_injected, last_question, text_in
from .passages import Passage, Shown, squash
from .tool_results import distinct, tool_passages, tool_results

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
    retrievals: deque[tuple[str, Sequence[Document]]] = field(default_factory=_recent)
    inputs: deque[Asked] = field(default_factory=_recent)  # only its own and its children's
    traced: deque[tuple[str, list[Passage]]] = field(default_factory=_recent)  # tools' evidence, by the call's id
    said: deque[str] = field(default_factory=_recent)  # on a tool's run: models' words
    inner: deque[Passage] = field(default_factory=_recent)  # on a tool's run: other tools' evidence
    turn: Grounds | None = None  # an agent's, which outlasts a summary of its messages
    prompt: tuple[str, ...] = ()  # set on a model call that may be an answer
    grounds: Grounds | None = None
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


def pair(call: Run, messages: Sequence[BaseMessage], retrieval_tools: Collection[str] | None) -> Grounds:
    scope = list(call.ancestors())
    scope = scope[: next((index for index, run in enumerate(scope) if run.is_tool), None)]  # not a calling agent's
    traced = dict(each for run in scope[-1:] for each in run.traced)
    turn = agent_grounds(messages, next((run.turn for run in scope if run.turn), None), retrieval_tools, traced)
    for run in scope:
        run.turn = turn
    if found := _retrieved(call, messages, turn):
        return replace(found, passages=[*found.passages, *turn.passages])
    asked = next((run.inputs[-1] for run in call.ancestors() if run.inputs), None)
    if asked is None or turn.passages or tool_results(messages):
        return turn
    return Grounds(asked.question, (), asked.history or turn.history)


def agent_grounds(
    messages: Sequence[BaseMessage],
    earlier: Grounds | None,
    retrieval_tools: Collection[str] | None,
    traced: Mapping[str, list[Passage]] | None = None,
) -> Grounds:
    """`earlier` is from the agent's last call, and counts once a summary has replaced the user's question."""
    asked_at, question = last_question(messages)
    if not (asked_at < 0 and earlier and any(map(is_injected, messages))):
        earlier = Grounds(question, (), history_before_question(messages))
    passages = tool_passages(messages, earlier.question, retrieval_tools, traced)
    return replace(earlier, passages=distinct([*earlier.passages, *passages]))


def _retrieved(call: Run, messages: Sequence[BaseMessage], turn: Grounds) -> Grounds | None:
    """Only documents that stand in the prompt count, and those retrieved nearest to the call come first."""
    written = (each for each in messages if not (isinstance(each, AIMessage | ToolMessage) or is_injected(each)))
    prompt = Shown("\0".join(map(text_in, written)))
    inputs: list[Asked] = []
    for run in call.ancestors():
        inputs += reversed(run.inputs)
        documents = [document for _, found in reversed(run.retrievals) for document in found]
        if not (shown := [each.document.page_content for each in prompt.passages(documents) if each.document]):
            continue
        query, _ = max(reversed(run.retrievals), key=lambda each: sum(one.page_content in shown for one in each[1]))
        questions = (each.question for each in inputs if prompt.has(each.question))
        asked = next((text for text in questions if squash(shown[0]) not in squash(text)), query)
        history = next((each.history for each in inputs if each.history), turn.history)
        # A follow-up's query was rewritten to stand alone, which says more than the history can.
        is_follow_up = history or any(each.is_follow_up for each in inputs)
        return Grounds(query if is_follow_up else asked, prompt.passages(documents, asked), history, asked=asked)
    return None
