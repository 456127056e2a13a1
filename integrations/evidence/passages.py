"""A passage, the document behind it, and the passages in a tool's result."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from featuregap_rag.text.passages import PASSAGE_SEPARATOR
from featuregap_rag.text.prompts import marks

_NAMING_KEYS = ("source", "title")  # LangChain's loaders keep a document's id under `source`
_NOT_TEXT = re.compile(r"\\[nrt]|[\W_]")
_QUERY_KEY = re.compile(r"(?i)(?:\w{1,9}_)?(?:question|query|queries|input)")


@dataclass(frozen=True)
class Document:
    """A provider's document or search result, or one that was stored."""

    page_content: str
    id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Passage:
    """What the writer saw, and the document or node behind it, if one is known."""

    page_content: str
    document: Any = None

    @property
    def metadata(self) -> dict[str, Any]:
        return self.document.metadata if self.document else {}

    @property
    def id(self) -> str | None:
        return getattr(self.document, "id", None) or getattr(self.document, "node_id", None)

    @property
    def names(self) -> dict[str, str]:
        """The document's id and title. Nothing else of its metadata may travel with a reply or a checkpoint."""
        names = {"id": self.id} | {key: self.metadata.get(key) for key in _NAMING_KEYS}
        return {key: str(name) for key, name in names.items() if name}

    def dump(self) -> dict[str, Any]:
        """Return plain JSON, which any checkpointer can store."""
        stored: dict[str, Any] = {"text": self.page_content.strip()}
        if self.document:
            stored["names"] = self.names
        return stored

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> "Passage":
        if "names" not in stored:
            return cls(stored["text"])
        return cls(stored["text"], named_document(stored["text"], stored["names"]))


def named_document(text: str, names: Mapping[str, Any]) -> Document:
    return Document(text, names.get("id"), {key: names[key] for key in _NAMING_KEYS if key in names})


def squash(text: str) -> str:
    """Return the letters and digits, by which a text is found however a prompt wraps or escapes it."""
    return _NOT_TEXT.sub("", text)


def distinct(passages: Iterable[Passage]) -> list[Passage]:
    firsts: dict[str, Passage] = {}
    for passage in passages:
        firsts.setdefault(passage.page_content.strip(), passage)
    return list(firsts.values())


def extended(passages: Sequence[Passage], more: Iterable[Passage]) -> list[Passage]:
    """Return the passages, and after them those of `more` that are new. A prompt's own repeats keep their numbers."""
    known = {passage.page_content.strip() for passage in passages}
    return [*passages, *(passage for passage in distinct(more) if passage.page_content.strip() not in known)]


def result_passages(text: str) -> list[Passage]:
    """Return a tool's result as its JSON items or its paragraphs. An error or an empty search has none."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, list | dict):
        parts = [_item_text(item) for item in _items(value)]
    elif marks.NOTHING_FOUND.fullmatch(text):
        parts = []
    else:
        parts = text.split(PASSAGE_SEPARATOR)
    return [Passage(part) for part in parts if not marks.NOTHING_FOUND.fullmatch(part)]


def _items(value: list[Any] | dict[str, Any]) -> list[Any]:
    """Return a list's items, or an object's results and then its other fields, without the query that it repeats."""
    if isinstance(value, list):
        return value
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list) and marks.CONTEXT_KEY.search(key)}
    results = [item for inner in lists.values() for item in inner]
    if not results and (lists or value.get("error")):
        return []
    rest = {key: inner for key, inner in value.items() if key not in lists and not _QUERY_KEY.fullmatch(key)}
    return [*results, rest]


def _item_text(item: Any) -> str:
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
