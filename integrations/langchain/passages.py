"""Retrieved documents as a prompt shows them: which of them, in what order, and with which of their metadata."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.documents import Document

from featuregap_rag.text.passages import Context, items_of, passages_of
from featuregap_rag.text.prompts.evidence import printed_forms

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


@dataclass(frozen=True)
class _Surroundings:
    """The text around a document, and by each name of its metadata, how far that value's label reaches into it."""

    before: str
    after: str
    starts: dict[str, int]  # in `before`
    ends: dict[str, int]  # in `after`


def documents_of(context: Context) -> list[Document]:
    """Return the passages as LangChain's documents, with any metadata that they have."""
    items = items_of(context)
    return [
        item if isinstance(item, Document) else Document(text, metadata=getattr(item, "metadata", {}))
        for item, text in zip(items, passages_of(items), strict=True)
    ]


def whole(documents: Iterable[Document]) -> list[Passage]:
    """Return a passage with all the text of each document that has any."""
    return [Passage(document.page_content, document) for document in documents if document.page_content.strip()]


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
        """Return the documents that are shown, in their order, each with the metadata that is shown beside it."""
        found = sorted(self._find(documents), key=lambda shown: shown.start)
        surroundings = [self._surroundings(found, index, question.strip()) for index in range(len(found))]
        # Neighbours may share a value, so each name is taken from the side on which most documents have it.
        times_before = Counter(name for around in surroundings for name in around.starts)
        times_after = Counter(name for around in surroundings for name in around.ends)
        passages = []
        for shown, around in zip(found, surroundings, strict=True):
            starts = [start for name, start in around.starts.items() if times_before[name] >= times_after[name]]
            ends = [end for name, end in around.ends.items() if times_after[name] > times_before[name]]
            label_before = around.before[min(starts, default=len(around.before)) :]
            label_after = around.after[: max(ends, default=0)]
            passages.append(Passage(label_before + shown.text + label_after, shown.document))
        return passages

    def _find(self, documents: Iterable[Document]) -> Iterable[_Found]:
        """Yield each document that is shown, whole or cut short. One that was retrieved twice may be shown twice."""
        ends: dict[str, int] = {}
        openings = []
        for document in documents:
            text = document.page_content.strip()
            span = self._span(text, ends.get(text, 0))
            if span:
                ends[text] = span[1]
                yield _Found(*span, text, document)
            elif text not in ends and len(text) > SHORTEST_OPENING and text[:SHORTEST_OPENING] in self._text:
                openings.append(self._opening(text, document))
        # Chunks often open alike, and an opening that belongs to a whole one shows no other.
        for opening in sorted(openings, key=lambda shown: -len(shown.text)):
            if not any(opening.text.rstrip() in text for text in ends):
                ends[opening.text] = opening.end
                yield opening

    def _opening(self, text: str, document: Document) -> _Found:
        """Return the longest start of the text that is shown."""
        first_missing = bisect_left(range(len(text)), True, key=lambda size: text[:size] not in self._text)
        opening = text[: first_missing - 1]
        start = self._text.find(opening)
        return _Found(start, start + len(opening), opening, document)

    def _span(self, text: str, start: int) -> tuple[int, int] | None:
        """Return where the text is next shown: as it is, escaped, or with only its letters and digits intact."""
        forms = printed_forms(text)
        for form in filter(None, forms):
            position = self._text.find(form, start)
            if position >= 0:
                return position, position + len(form)
        letters, places = self._squashed
        for form in filter(None, map(squash, forms)):
            position = letters.find(form, bisect_left(places, start))
            if position >= 0:
                return places[position], places[position + len(form) - 1] + 1
        return None

    @cached_property
    def _squashed(self) -> tuple[str, list[int]]:
        """The letters and digits, and the place of each."""
        places = [match.start() for match in _TEXT.finditer(self._text) if match[1]]
        return "".join(self._text[place] for place in places), places

    def _surroundings(self, found: Sequence[_Found], index: int, question: str) -> _Surroundings:
        """Return what stands around a document, up to its neighbours, the question or its message's edge."""
        own = found[index]
        metadata = own.document.metadata
        reach = _REACH + len(str(metadata)) if metadata else 0
        previous_end = found[index - 1].end if index else 0
        next_start = found[index + 1].start if index + 1 < len(found) else len(self._text)
        before = self._text[max(previous_end, own.start - reach) : own.start]
        after = self._text[own.end : min(next_start, own.end + reach)]
        for edge in filter(None, ("\0", question)):
            before = before.rpartition(edge)[2]
            after = after.partition(edge)[0]
        return _labels(metadata, before, after)


def _labels(metadata: Mapping[str, Any], before: str, after: str) -> _Surroundings:
    """Find the values of a document's metadata in the text before and after it."""
    starts: dict[str, int] = {}
    ends: dict[str, int] = {}
    for name, value in _leaves(metadata):
        pattern = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
        earlier = list(pattern.finditer(before))
        if earlier:
            start = _label_start(before, name, earlier[-1].start())
            starts[name] = min(starts.get(name, start), start)
        later = pattern.search(after)
        if later:
            ends[name] = max(ends.get(name, 0), later.end())
    return _Surroundings(before, after, starts, ends)


def _label_start(text: str, name: str, value_start: int) -> int:
    """Return where a value's label starts: with its line or with its name, if either is near."""
    line_start = text.rfind("\n", 0, value_start) + 1
    name_start = text.rfind(name, 0, value_start)
    for start in (line_start, name_start):
        if start >= 0 and value_start - start <= _LONGEST_LABEL:
            return start
    return value_start


def _leaves(metadata: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    """Yield each name with the text of its value, or of every value in its list or dictionary."""
    for name, value in metadata.items():
        if isinstance(value, Mapping):
            value = list(value.values())
        for leaf in value if isinstance(value, list) else [value]:
            if leaf is not None and str(leaf).strip():
                yield str(name), str(leaf).strip()
