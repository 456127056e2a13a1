"""What both drawings show. A score draws itself with this package, which therefore imports it only as a type."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from ..score import Score, Sentence

Tone = Literal["plain", "sound", "unsure", "flagged"]

# Control codes, the marks that reorder text or break a line unseen, and halves of a surrogate pair.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_QUOTE = 400


class Piece(NamedTuple):
    text: str
    tone: Tone
    is_doubtful: bool = False


class Line(NamedTuple):
    """A claim with the rest of its line, or lines that hold no claim."""

    pieces: list[Piece]
    figure: str = ""
    tone: Tone = "plain"
    origin: str = ""  # of the evidence
    quote: str = ""
    remark: str = ""


def printable(text: str) -> str:
    """Return the text with control codes and invisible marks written as escapes."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def headline(score: Score) -> tuple[str, Tone]:
    """Return the verdict in words, and its tone."""
    if score.uncertainty is None:
        return printable(f"not scored ({score.status}): {score.detail}"), "unsure"
    verdict = "accepted" if score.accepted else "rejected"
    if score.probe_uncertainty is None:
        side = "below" if score.accepted else "not below"
        text = f"{verdict}: uncertainty {score.uncertainty:.2f}, {side} {score.threshold:.2f}"
    else:
        text = f"{verdict} by {score.judge}, where the probe's uncertainty was {score.probe_uncertainty:.2f}"
    if score.detail:
        text += f"; {score.detail}"
    return printable(text), "sound" if score.accepted else "flagged"


def lines(score: Score, passages: Sequence[str] | None) -> Iterator[Line]:
    """Yield the lines of the drawing. A withheld answer has no text, and so no lines."""
    answer = score.answer
    if not answer:
        return
    if passages is None:
        passages = score._passages
    sentences = sorted(score.sentences, key=lambda sentence: sentence.start)
    starts = [*(sentence.start for sentence in sentences), len(answer)]
    drawn = 0
    for sentence, next_start in zip(sentences, starts[1:], strict=True):
        start = max(sentence.start, drawn)
        line_end = answer.find("\n", sentence.end, next_start)  # the rest of its line, such as a citation, stays
        if line_end < 0:
            line_end = max(next_start, sentence.end)
        above, _, before = answer[drawn:start].lstrip().rpartition("\n")
        after = answer[max(sentence.end, start) : line_end].rstrip()
        if above:
            yield Line([Piece(printable(above.rstrip()), "plain")])

        tone = _tone(sentence, score.threshold)
        pieces = [Piece(before, "plain"), *_claim_pieces(answer, sentence, start, tone), Piece(after, "plain")]
        shown = [piece._replace(text=printable(piece.text)) for piece in pieces if piece.text]
        origin, quote = _evidence(sentence, passages)
        yield Line(shown, f"{sentence.uncertainty:.2f}", tone, origin, quote, _remark(sentence))
        drawn = line_end
    rest = answer[drawn:].strip()
    if rest:
        yield Line([Piece(printable(rest), "plain" if sentences else "unsure")])


def _claim_pieces(answer: str, sentence: Sentence, start: int, tone: Tone) -> Iterator[Piece]:
    """Yield the claim's text from `start` on, cut at its doubtful words."""
    cuts = [start, *chain.from_iterable(sentence.doubtful), sentence.end]
    for index, (first, last) in enumerate(pairwise(cuts)):
        yield Piece(answer[max(first, start) : last], tone, is_doubtful=index % 2 == 1)


def _tone(sentence: Sentence, threshold: float) -> Tone:
    if sentence.uncertainty >= threshold:
        return "flagged"
    return "unsure" if sentence.doubtful or sentence.miscited else "sound"


def _evidence(sentence: Sentence, passages: Sequence[str]) -> tuple[str, str]:
    """Return the name of the claim's source and a quote from it. Passages are numbered from 1, as answers cite them."""
    source = sentence.source
    if source is None:
        return "no passage supports it", ""
    quote = ""
    if source.passage < len(passages):
        lines = passages[source.passage][source.start : source.end].splitlines()
        quote = " ".join(line.strip() for line in lines)
    if len(quote) > _LONGEST_QUOTE:
        quote = quote[:_LONGEST_QUOTE] + "…"
    return f"passage {source.passage + 1}", printable(quote)


def _remark(sentence: Sentence) -> str:
    if sentence.reason:
        return printable(sentence.reason)
    if not sentence.miscited:
        return ""
    numbers = ", ".join(str(passage + 1) for passage in sentence.cited)
    return f"not backed by the passage it cites: {numbers}" if numbers else "cites a passage that does not exist"
