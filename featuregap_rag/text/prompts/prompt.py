"""The prompt template that a probe is fitted with."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, model_validator

from ..passages import PASSAGE_SEPARATOR

Message = Mapping[str, Any]

# The other names are LangChain's and LlamaIndex's, so that an app's prompt can be pasted as it is.
_SLOTS = dict.fromkeys(("context", "context_str"), "context") | dict.fromkeys(
    ("question", "input", "query_str"), "question"
)
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


class Place(NamedTuple):
    message: int
    start: int
    end: int


@dataclass(frozen=True)
class Prompt:
    """Messages, and where the question and the context stand in them."""

    question: str
    passages: tuple[str, ...]
    messages: list[dict[str, Any]]
    asked_at: Place
    shown_at: tuple[Place, ...]  # in order, and at most one a message
    history: Sequence[Mapping[str, str]] = ()

    @cached_property
    def context(self) -> str:
        return PASSAGE_SEPARATOR.join(self.passages)

    @property
    def ending(self) -> str:
        """What the message says after the later of the question and the context."""
        last = max(self.asked_at, *self.shown_at)
        return self.messages[last.message]["content"][last.end :]


class Turn(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    role: Literal["system", "user", "assistant"]
    content: str

    def split(self) -> tuple[list[str], list[str]]:
        """Return the literal pieces, and the names of the slots between them."""
        literals = [""]
        slots = []
        position = 0
        for match in _PLACEHOLDER.finditer(self.content):
            literals[-1] += self.content[position : match.start()]
            position = match.end()
            if match[1] is None:
                literals[-1] += match[0][0]
            elif match[1] in _SLOTS:
                slots.append(_SLOTS[match[1]])
                literals.append("")
            else:
                raise ValueError(f"the prompt has the unknown placeholder {match[0]}; double its braces to keep it")
        literals[-1] += self.content[position:]
        literals[0] = literals[0].lstrip()
        literals[-1] = literals[-1].rstrip()
        return literals, slots

    def rewritten(self, context: str, question: str, escape: bool) -> str:
        """Return the text with other placeholders. `escape` doubles the braces that are not placeholders."""
        literals, slots = self.split()
        texts = [re.sub(r"[{}]", r"\g<0>\g<0>", literal) if escape else literal for literal in literals]
        names = [context if slot == "context" else question for slot in slots]
        return "".join(text + name for text, name in zip(texts, [*names, ""], strict=True))


class Template(BaseModel):
    """Chat messages that hold `{context}` and `{question}` once each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    messages: tuple[Turn, ...]

    @model_validator(mode="after")
    def _has_both_slots(self) -> Self:
        if sorted(slot for turn in self.messages for slot in turn.split()[1]) != ["context", "question"]:
            raise ValueError("the prompt must hold {context} and {question} exactly once each")
        return self

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(messages=(Turn(role="user", content=text.strip()),))

    def fill(self, question: str, context: str | Sequence[str], history: Sequence[Mapping[str, str]] = ()) -> Prompt:
        """Return the filled prompt. The history goes in as turns of its own, before the last user's."""
        passages = tuple(filter(None, map(str.strip, [context] if isinstance(context, str) else context)))
        values = {"question": question.strip(), "context": PASSAGE_SEPARATOR.join(passages)}
        history = _answered_turns(history)
        last = max((index for index, turn in enumerate(self.messages) if turn.role == "user"), default=0)
        messages: list[dict[str, Any]] = []
        places = {}
        for index, turn in enumerate(self.messages):
            literals, slots = turn.split()
            if index == last:
                messages += map(dict, history)
            content = literals[0]
            for slot, literal in zip(slots, literals[1:], strict=True):
                places[slot] = Place(len(messages), len(content), len(content) + len(values[slot]))
                content += values[slot] + literal
            messages.append({"role": str(turn.role), "content": content})
        return Prompt(values["question"], passages, messages, places["question"], (places["context"],), history)

    def to_check(self, question: str, context: Sequence[str], history: Sequence[Mapping[str, str]]) -> Prompt:
        """As `fill`, but the history stays out of the messages, since the checker reads it after the context."""
        return replace(self.fill(question, context), history=_answered_turns(history))

    def match(self, messages: Sequence[Message]) -> Prompt | None:
        """Return the prompt that these messages are, or None if they were not made from this template."""
        if [message["role"] for message in messages] != [turn.role for turn in self.messages]:
            return None
        values: dict[str, str] = {}
        for turn, message in zip(self.messages, messages, strict=True):
            found = _slot_values(turn, message["content"].strip())
            if found is None:
                return None
            values |= found
        return self.fill(values["question"], values["context"])


def _answered_turns(history: Sequence[Mapping[str, str]]) -> Sequence[Mapping[str, str]]:
    """Drop a last, unanswered turn, which is mostly the question itself."""
    return history[: len(history) // 2 * 2]


def _slot_values(turn: Turn, content: str) -> dict[str, str] | None:
    literals, slots = turn.split()
    if not slots:
        return {} if content == literals[0] else None
    if not (content.startswith(literals[0]) and content[len(literals[0]) :].endswith(literals[-1])):
        return None
    inner = content[len(literals[0]) : len(content) - len(literals[-1])]
    if len(slots) == 1:
        return {slots[0]: inner}
    if not literals[1]:
        return None
    # A passage may quote the text between the slots, so the context takes the longer side.
    before, found, after = inner.rpartition(literals[1]) if slots[0] == "context" else inner.partition(literals[1])
    return {slots[0]: before, slots[1]: after} if found else None


DEFAULT_TEMPLATE = Template.from_text(
    "Context:\n{context}\n\nQuestion: {question}\n\nAnswer from the context in one short sentence."
)
