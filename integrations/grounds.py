"""What an answer is judged on, and what a log keeps of the run that it came from."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from uuid import UUID

from featuregap_rag.text.passages import passages_of

_INTERNAL = re.compile(r"_|(?:ls|lc|langgraph|langsmith|checkpoint|featuregap)_|llamaindex\.")
_SECRET = re.compile(
    r"(?i)(?:api|access|private|license|client|signing|encryption|openai)\W?_?key|^key$|secret|token(?!s)|passw|pwd"
    r"|auth(?!or(?!iz))|credential|cookie|bearer|jwt|dsn|connection_?string"
)
_DEEPEST = 3


@dataclass(frozen=True)
class Grounds:
    question: str
    passages: Sequence[Any] = ()  # only what was retrieved, as the writer saw it
    history: Sequence[Any] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    asked: str = ""  # the question as the prompt has it, where `question` is its rewritten form

    @property
    def in_prompt(self) -> tuple[str, list[str]]:
        return self.asked or self.question, passages_of(self.passages)


def digest(question: str, passages: Sequence[str]) -> str:
    """Travels with a same-pass score, so that whoever meets the score can tell what it was made against."""
    return hashlib.sha256(json.dumps([question.strip(), *passages]).encode()).hexdigest()[:16]


def run_metadata(metadata: Mapping[Any, Any], depth: int = _DEEPEST) -> dict[str, Any]:
    """The app's own plain values, without the framework's and without what is named like a secret."""
    kept = {}
    for name, value in metadata.items():
        if _INTERNAL.match(str(name)) or _SECRET.search(str(name)):
            continue
        if isinstance(value, Mapping) and depth:
            kept[str(name)] = run_metadata(value, depth - 1)
        elif all(_is_plain(each) for each in (value if isinstance(value, list | tuple) else [value])):
            kept[str(name)] = value
    return kept


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | UUID | date)
