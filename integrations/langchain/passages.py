"""Retrieved documents as a prompt shows them: which of them, in what order, and with which of their metadata."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.documents import Document

from featuregap_rag.text.passages import Context, items_of, passages_of

from ..evidence.passages import Passage, squash
from ..sources import SHORTEST_OPENING

_TEXT = re.compile(r"\\[nrt]|([^\W_])")
_REACH = 120  # how far a document's label may stand from it, beyond the length of its metadata
_LONGEST_LABEL = 30


@dataclass(frozen=True)
class _Found:
    start: int
    end: int
    text: str
    document: Document


def documents_of(context: Context) -> list[Document]:
    """Other passages than LangChain's become documents, with any metadata that they have."""
    items = items_of(context)
    return [
        item if isinstance(item, Document) else Document(text, metadata=getattr(item, "metadata", {}))
        for item, text in zip(items, passages_of(items), strict=True)
    ]


def whole(documents: Iterable[Document]) -> list[Passage]:
    return [Passage(each.page_content, each) for each in documents if each.page_content.strip()]


def as_document(item: Any) -> Document:
    """Return a provider's or a stored document as LangChain's."""
    if isinstance(item, Document):
        return item
    return Document(item.page_content, id=item.id, metadata=item.metadata)


class Shown:
    """A prompt's text, or a tool's result. A `\\0` parts its messages."""

    def __init__(self, text: str) -> None:
        self._text = text

    def has(self, text: str) -> bool:
        return self._span(text.strip(), 0) is not None

    def passages(self, documents: Iterable[Document], question: str = "") -> list[Passage]:
        found = sorted(self._find(documents), key=lambda each: each.start)
        gaps = [self._gaps(found, index, question.strip()) for index in range(len(found))]
        labels = [_labels(each.document, *gap) for each, gap in zip(found, gaps, strict=True)]
        # Neighbours may share a value, so each name is taken from the side on which most documents have it.
        votes = Counter((name, side) for each in labels for side in (0, 1) for name in each[side])
        passages = []
        for each, (before, after), (starts, ends) in zip(found, gaps, labels, strict=True):
            start = min((at for name, at in starts.items() if votes[name, 0] >= votes[name, 1]), default=len(before))
            end = max((at for name, at in ends.items() if votes[name, 1] > votes[name, 0]), default=0)
            passages.append(Passage(before[start:] + each.text + after[:end], each.document))
        return passages

    def _find(self, documents: Iterable[Document]) -> Iterable[_Found]:
        """A document that was retrieved twice counts as often as it is shown."""
        ends: dict[str, int] = {}
        parts = []
        for document in documents:
            text = document.page_content.strip()
            if span := self._span(text, ends.get(text, 0)):
                ends[text] = span[1]
                yield _Found(*span, text, document)
            elif text not in ends and len(text) > SHORTEST_OPENING and text[:SHORTEST_OPENING] in self._text:
                size = bisect_left(range(len(text)), True, key=lambda size: text[:size] not in self._text) - 1
                parts.append(_Found(at := self._text.find(text[:size]), at + size, text[:size], document))
        # Chunks often open alike, and an opening that belongs to a whole one shows no other.
        for part in sorted(parts, key=lambda each: -len(each.text)):
            if not any(part.text.rstrip() in text for text in ends):
                ends[part.text] = part.end
                yield part

    def _span(self, text: str, start: int) -> tuple[int, int] | None:
        quoted = json.dumps(text, ensure_ascii=False), json.dumps(text), repr(text)
        forms = dict.fromkeys([text, *(each[1:-1] for each in quoted)])
        for form in filter(None, forms):
            if (at := self._text.find(form, start)) >= 0:
                return at, at + len(form)
        letters, places = self._squashed
        for form in filter(None, map(squash, forms)):
            if (at := letters.find(form, bisect_left(places, start))) >= 0:
                return places[at], places[at + len(form) - 1] + 1
        return None

    @cached_property
    def _squashed(self) -> tuple[str, list[int]]:
        places = [each.start() for each in _TEXT.finditer(self._text) if each[1]]
        return "".join(self._text[at] for at in places), places

    def _gaps(self, found: Sequence[_Found], index: int, question: str) -> tuple[str, str]:
        """What stands before and after a document, up to its neighbours, the question or its message's edge."""
        own = found[index]
        reach = _REACH + len(str(own.document.metadata)) if own.document.metadata else 0
        start = max(found[index - 1].end if index else 0, own.start - reach)
        end = min(found[index + 1].start if index + 1 < len(found) else len(self._text), own.end + reach)
        before, after = self._text[start : own.start], self._text[own.end : end]
        for edge in filter(None, ("\0", question)):
            before, after = before.rpartition(edge)[2], after.partition(edge)[0]
        return before, after


def _labels(document: Document, before: str, after: str) -> tuple[dict[str, int], dict[str, int]]:
    """By each name of its metadata: where the value's label starts before the text, and where it ends after it."""
    starts: dict[str, int] = {}
    ends: dict[str, int] = {}
    for name, value in _leaves(document.metadata):
        pattern = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
        if earlier := [each.start() for each in pattern.finditer(before)]:
            line, named = before.rfind("\n", 0, earlier[-1]) + 1, before.rfind(name, 0, earlier[-1])
            near = (at for at in (line, named) if at >= 0 and earlier[-1] - at <= _LONGEST_LABEL)
            starts[name] = min(starts.get(name, len(before)), next(near, earlier[-1]))
        if later := pattern.search(after):
            ends[name] = max(ends.get(name, 0), later.end())
    return starts, ends


def _leaves(metadata: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    for name, value in metadata.items():
        for each in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else [value]:
            if each is not None and (text := str(each).strip()):
                yield str(name), text
