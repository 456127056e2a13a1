"""Finds, in a tree of runs, the question and the documents that a model call was given."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage

from .messages import last_question, tool_passages, tool_results

QUESTION_KEYS = ("question", "input", "query")

_HISTORY_KEYS = ("chat_history", "history")
_KEPT_PER_RUN = 256  # a graph may loop for ever
_NOT_TEXT = re.compile(r"\\[nrt]|[\W_]")


@dataclass(frozen=True)
class Retrieval:
    query: str
    passages: list[str]


@dataclass(frozen=True)
class Asked:
    question: str
    has_history: bool


@dataclass(eq=False)
class Run:
    id: UUID
    parent: "Run | None"
    query: str | None = None  # set on a retriever's run
    retrievals: deque[Retrieval] = field(default_factory=lambda: deque(maxlen=_KEPT_PER_RUN))  # of all runs below
    inputs: deque[Asked] = field(default_factory=lambda: deque(maxlen=_KEPT_PER_RUN))  # its own and its children's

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

    def note_inputs(self, inputs: Any) -> None:
        """A streamed chain's own inputs are not known until it ends, but those of its prompt are."""
        if asked := _asked_in(inputs):
            for run in filter(None, (self, self.parent)):
                run.inputs.append(asked)

    def note_documents(self, passages: list[str]) -> None:
        if self.query is not None and not self.is_inside_retriever:  # an inner one's may have been discarded
            for run in self.ancestors():
                run.retrievals.append(Retrieval(self.query, passages))


def pair(call: Run, messages: Sequence[BaseMessage]) -> Retrieval | None:
    """Only documents that stand in the prompt count, and those retrieved nearest to the call come first."""
    prompt = squash("".join(message.text for message in messages))
    inputs: list[Asked] = []
    for run in [] if tool_results(messages) else call.ancestors():
        inputs += reversed(run.inputs)
        shown = {text: at for each in run.retrievals for text in each.passages if (at := _find(text, prompt)) >= 0}
        if not shown:
            continue
        query = max(reversed(run.retrievals), key=lambda each: sum(text in shown for text in each.passages)).query
        passages = sorted(shown, key=shown.__getitem__)
        # A follow-up means little without its history, and the probe sees none: take the rewritten form.
        if any(isinstance(each, AIMessage) for each in messages) or any(asked.has_history for asked in inputs):
            return Retrieval(query, passages)
        questions = (asked.question for asked in inputs if _find(asked.question, prompt) >= 0)
        return Retrieval(next((text for text in questions if _find(passages[0], squash(text)) < 0), query), passages)
    return Retrieval(last_question(messages)[1], tool_passages(messages)) if tool_results(messages) else None


def squash(text: str) -> str:
    """Letters and digits only, so that a document is found however the prompt wraps or escapes it."""
    return _NOT_TEXT.sub("", text)


def _find(text: str, squashed: str) -> int:
    forms = (squash(write(text)) for write in (str, repr, json.dumps))
    return next((at for form in forms if form and (at := squashed.find(form)) >= 0), -1)


def _asked_in(inputs: Any) -> Asked | None:
    if not isinstance(inputs, Mapping):
        return Asked(inputs, False) if isinstance(inputs, str) and inputs else None
    question = next((inputs[key] for key in QUESTION_KEYS if isinstance(inputs.get(key), str) and inputs[key]), None)
    return Asked(question, any(inputs.get(key) for key in _HISTORY_KEYS)) if question else None
