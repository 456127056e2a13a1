"""What both drawings show."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from ..score import Score, Sentence

Tone = Literal["dress", "sound", "unsure", "flagged"]

# Control codes, the marks that reorder text or break a line unseen, and halves of a surrogate pair.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_QUOTE = 400


class Piece(NamedTuple):
    text: str
    tone: Tone
    is_doubtful: bool = False


class Line(NamedTuple):
    """A claim with the dress on its line, or lines of dress alone."""

    pieces: list[Piece]
    figure: str = ""
    tone: Tone = "dress"
    origin: str = ""  # of the evidence
    quote: str = ""
    remark: str = ""


def printable(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def headline(score: Score) -> tuple[str, Tone]:
    if score.uncertainty is None:
        return printable(f"not scored ({score.status}): {score.detail}"), "unsure"
    verdict, side = ("accepted", "below") if score.accepted else ("rejected", "not below")
    text = f"{verdict}: uncertainty {score.uncertainty:.2f}, {side} {score.threshold:.2f}"
    if score.probe_uncertainty is not None:
        text = f"{verdict} by {score.judge}, where the probe's uncertainty was {score.probe_uncertainty:.2f}"
    return printable("; ".join(filter(None, [text, score.detail]))), "sound" if score.accepted else "flagged"


def lines(score: Score, passages: Sequence[str]) -> Iterator[Line]:
    """A withheld answer has no text, and so no lines."""
    answer, done = score.answer, 0
    sentences = sorted(score.sentences, key=lambda each: each.start) if answer else []
    for sentence, following in zip(sentences, [*(each.start for each in sentences[1:]), len(answer)], strict=False):
        tone, start = _tone(sentence, score.threshold), max(sentence.start, done)
        end = answer.find("\n", sentence.end, following)  # the rest of its line, such as a citation, stays with it
        end = max(following if end < 0 else end, sentence.end)
        cuts = [start, *(max(at, start) for span in sentence.doubtful for at in span), max(sentence.end, start)]
        marked = [Piece(answer[first:last], tone, at % 2 == 1) for at, (first, last) in enumerate(pairwise(cuts))]
        above, _, before = answer[done:start].lstrip().rpartition("\n")
        if above:
            yield Line([Piece(printable(above.rstrip()), "dress")])
        pieces = [Piece(before, "dress"), *marked, Piece(answer[cuts[-1] : end].rstrip(), "dress")]
        shown = [each._replace(text=printable(each.text)) for each in pieces if each.text]
        yield Line(shown, f"{sentence.uncertainty:.2f}", tone, *_evidence(sentence, passages), _remark(sentence))
        done = end
    if rest := answer[done:].strip():
        yield Line([Piece(printable(rest), "dress" if sentences else "unsure")])


def _tone(sentence: Sentence, threshold: float) -> Tone:
    if sentence.uncertainty >= threshold:
        return "flagged"
    return "unsure" if sentence.doubtful or sentence.miscited else "sound"


def _evidence(sentence: Sentence, passages: Sequence[str]) -> tuple[str, str]:
    """Passages are numbered from 1, as answers cite them."""
    if (source := sentence.source) is None:
        return "no passage supports it", ""
    quote = passages[source.passage][source.start : source.end] if source.passage < len(passages) else ""
    return f"passage {source.passage + 1}", printable(quote[:_LONGEST_QUOTE] + "…" * (len(quote) > _LONGEST_QUOTE))


def _remark(sentence: Sentence) -> str:
    if sentence.reason:
        return printable(sentence.reason)
    if not sentence.miscited:
        return ""
    numbers = ", ".join(str(passage + 1) for passage in sentence.cited)
    return f"not backed by the passage it cites: {numbers}" if numbers else "cites a passage that does not exist"
