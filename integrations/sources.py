"""From a score's sentences to the documents or nodes that they point at."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import Generic, TypeVar

from featuregap_rag.score import Score, Sentence, Source

Item = TypeVar("Item")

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
    """The passages that any sentence rests on or cites."""
    sources = {each.source.passage for each in score.sentences if each.source}
    return sorted(sources.union(*(each.cited for each in score.sentences)))


def sourced(score: Score, passages: Mapping[int, tuple[Item, str, str]]) -> list[Sourced[Item]]:
    """Each passage is the item, its own text, and the text that was scored. A withheld answer has no claims."""
    claims = []
    for sentence in score.sentences if score.answer else ():
        item, quote, span = None, "", None
        if (source := sentence.source) and source.passage in passages:
            item, own, shown = passages[source.passage]
            quote, span = shown[source.start : source.end], _span_in(own, shown, source)
        cited = [passages[index][0] for index in sentence.cited if index in passages]
        claims.append(Sourced(score.answer[sentence.start : sentence.end], sentence, item, quote, span, cited))
    return claims


def _span_in(own: str, shown: str, source: Source) -> tuple[int, int] | None:
    """What was shown is the text, or its opening, with any metadata around it."""
    text, indent = own.strip(), len(own) - len(own.lstrip())
    at = shown.rfind(text) if text in shown else shown.find(text[:SHORTEST_OPENING])
    size = sum(takewhile(bool, map(eq, text, shown[at:])))
    start, end = max(source.start - at, 0), min(source.end - at, size)
    return (indent + start, indent + end) if at >= 0 and start < end else None
