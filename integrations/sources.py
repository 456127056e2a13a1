"""From a score's sentences to the documents or nodes that they point at."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import Any, Generic, TypeVar

from featuregap_rag.score import Score, Sentence, Source
from featuregap_rag.text.passages import items_of, passages_of

from .evidence.passages import Document, Passage, named_document

Item = TypeVar("Item")

SOURCES_KEY = "sources"
SHORTEST_OPENING = 40  # characters by which a document is known where a prompt has cut it short


@dataclass(frozen=True)
class Sourced(Generic[Item]):
    """One claim of an answer, with the document or node that supports it best, or None, and those that it cites."""

    text: str  # the claim
    sentence: Sentence  # its uncertainty and doubtful words
    source: Item | None  # the document or node
    quote: str  # the support as the model saw it, which may be metadata
    span: tuple[int, int] | None  # as much of the quote as lies in the source's own text
    cited: list[Item]  # the documents or nodes that it cites


def pointed_at(score: Score) -> list[int]:
    """Return the passages that any sentence rests on or cites."""
    sources = {sentence.source.passage for sentence in score.sentences if sentence.source}
    return sorted(sources.union(*(sentence.cited for sentence in score.sentences)))


def sourced(score: Score, passages: Mapping[int, tuple[Item, str, str]]) -> list[Sourced[Item]]:
    """Return each claim with its items; none for a withheld answer.

    Each of `passages` is an item, its own text, and the text that was scored.
    """
    if not score.answer:
        return []
    claims = []
    for sentence in score.sentences:
        text = score.answer[sentence.start : sentence.end]
        cited = [passages[index][0] for index in sentence.cited if index in passages]
        source = sentence.source
        if source and source.passage in passages:
            item, own, shown = passages[source.passage]
            quote = shown[source.start : source.end]
            claims.append(Sourced(text, sentence, item, quote, _span_in(own, shown, source), cited))
        else:
            claims.append(Sourced(text, sentence, None, "", None, cited))
    return claims


def with_sources(stored: Mapping[str, Any], passages: Sequence[Any]) -> dict[str, Any]:
    """Return a stored score with each claim's quote, and the id and title of each passage that it points at.

    Standing facts are not among `passages`, so a reply never quotes the system prompt.
    """
    items = items_of(passages)
    texts = passages_of(items)
    sentences = []
    for sentence in stored["sentences"]:
        source = sentence["source"]
        if source and source["passage"] < len(texts):
            quote = texts[source["passage"]][source["start"] : source["end"]]
            sentence = sentence | {"source": source | {"text": quote}}
        sentences.append(sentence)
    sources = []
    for index in pointed_at(Score.model_validate(stored)):
        if 0 <= index < len(items):
            names = items[index].names if isinstance(items[index], Passage) else {}
            sources.append({"passage": index, **names})
    return {**stored, "sentences": sentences, SOURCES_KEY: sources}


def stored_score(stored: Mapping[str, Any]) -> Score:
    """Return the score, which draws itself with the stored quotes in their places."""
    passages: dict[int, str] = {}
    for source in _quotes(stored):
        known = passages.get(source["passage"], "").ljust(source["end"])
        passages[source["passage"]] = known[: source["start"]] + source["text"] + known[source["end"] :]
    count = max(passages, default=-1) + 1
    return Score.model_validate(stored).with_passages(passages.get(index, "") for index in range(count))


def stored_sources(stored: Mapping[str, Any], convert: Callable[[Document], Item]) -> list[Sourced[Item]]:
    """Return each claim of a stored score. Its documents hold only their id, their title and the quote."""
    score = Score.model_validate(stored)
    if not score.answer:
        return []
    names = {source["passage"]: source for source in stored.get(SOURCES_KEY, ())}
    claims = []
    for sentence, fields in zip(score.sentences, stored["sentences"], strict=True):
        own = fields["source"] or {}
        quote = own.get("text", "")
        documents = {
            index: convert(named_document(quote if index == own.get("passage") else "", names[index]))
            for index in (own.get("passage"), *sentence.cited)
            if index in names
        }
        source = documents.get(own.get("passage"))
        span = (0, len(quote)) if source else None
        cited = [documents[index] for index in sentence.cited if index in documents]
        claims.append(Sourced(score.answer[sentence.start : sentence.end], sentence, source, quote, span, cited))
    return claims


def _quotes(stored: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    sources = (sentence["source"] for sentence in stored["sentences"])
    return [source for source in sources if source and "text" in source]


def _span_in(own: str, shown: str, source: Source) -> tuple[int, int] | None:
    """Return where the source stands in an item's own text. `shown` is that text, or its opening, with metadata."""
    text = own.strip()
    indent = len(own) - len(own.lstrip())
    offset = shown.rfind(text) if text in shown else shown.find(text[:SHORTEST_OPENING])
    if offset < 0:
        return None
    length_shown = sum(takewhile(bool, map(eq, text, shown[offset:])))  # characters that agree
    start = max(source.start - offset, 0)
    end = min(source.end - offset, length_shown)
    if start >= end:
        return None
    return indent + start, indent + end
