"""One example, as every command understands it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from featuregap_rag.score import Score, Writer


@dataclass(frozen=True)
class Row:
    question: str
    context: list[str] | None = None  # None until a retriever fills it
    answer: str | None = None  # None: the model answers
    references: list[str] | None = None  # an empty list: the context holds no answer
    correct: bool | None = None
    id: str | int | None = None
    group: str | None = None
    writer: Writer | None = None  # logs record it
    faults: list[tuple[int, int]] | None = None  # the wrong spans; none in a wrong answer that gives nothing
    history: list[dict[str, str]] | None = None  # the messages before the question, each with a role and content
    logprobs: list[dict[str, Any]] | None = None  # OpenAI's `logprobs.content`
    metadata: dict[str, Any] | None = None  # the run's own, such as a ticket id
    sources: list[str | None] | None = None  # one for each passage
    score: Score | None = field(default=None, compare=False)  # logs record it
    number: int = field(default=0, compare=False)  # among the rows, from 1
    place: str = field(default="", compare=False)  # such as "line 7", for messages

    @property
    def name(self) -> str | int:
        return str(self.number) if self.id is None else self.id

    def as_json(self) -> dict[str, Any]:
        names = ("id", "question", "context", "answer", "references", "correct", "group", "writer")
        extras = ("faults", "history", "logprobs", "metadata", "sources")
        values = {name: getattr(self, name) for name in names + extras}
        return {name: value for name, value in values.items() if value is not None}


def labels_path(log: str | Path) -> Path:
    return Path(log).with_suffix(".labels.jsonl")
