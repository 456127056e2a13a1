"""How much of an answer that is still being written can stand alone."""

import re
from collections.abc import Iterator

from ..language import Language
from ..words import sentence_cuts
from .excerpt import Excerpt
from .outline import Outline, is_json, is_lead_in
from .wrapping import unwrapped

_END_OF_REASONING = "</think>"
# A chat template may open the reasoning itself. Until a writer is known for that, only its manner gives it away.
_THINKS_ALOUD = re.compile(
    r"\A\W*(?:(?:okay|ok|alright|so),? (?:so|let|the|i|we|here we)\b|h+m+\b|thought:|thinking\b|analysis\b|looking at\b"
    r"|need to\b|嗯)"
    r"|\b(?:the )?user(?:'s (?:question|query|request)| (?:is ask|ask|want|would like|needs to know|says|said))"
    r"|\bthe question (?:is|asks)\b|\b(?:wait|hmm), "
    r"|\blet(?: me|'s) (?:think|see|check|look|find|figure|work|verify|double|re-?read|read|analy|tackle|start by)"
    r"|\b(?:i|we) (?:need to|should|must|have to) (?:answer|find|figure|check|look|say|give|respond|make sure|cite)"
    r"|用户(?:问|想|在问|询问|的问题)|我需要(?:先|根据|找|确|回答)",
    re.IGNORECASE,
)
_CITATIONS = re.compile(r"(?:\s{0,4}\[[^\[\]\n]{0,80}\](?!\())*")
_NEXT_SENTENCE = re.compile(r"\s*[^\s\[]\s*\S")  # two characters tell a full stop from an abbreviation's
_LETTER = re.compile(r"[^\W\d]")
_MOST_TRIES = 20  # each reads the paragraph, which an open bracket may hold back for good
_PAIRS = (("[", "]"), ("(", ")"))


def addressed_text(text: str) -> Excerpt:
    """Return the text without its reasoning, and otherwise as it was written."""
    whole = Excerpt.whole(text)
    body = unwrapped(text, "", "")
    if not body:
        return body
    before = whole[: body.origins[0]]
    after = whole[body.origins[-1] + 1 :]
    return Excerpt.join(part for part in (before, body, after) if part is body or part.text.isspace())


def finished_part(text: str, expects_reasoning: bool = False) -> Excerpt:
    """Return the start of `addressed_text` that may be shown if the rest never comes.

    It ends with a whole sentence or block, and never inside a list, table, quotation, fence or inline mark.
    With `expects_reasoning`, all text is taken for reasoning until a tag has closed that.
    """
    body = addressed_text(text)
    has_reasoned = len(body) < len(text)
    is_reasoning = not has_reasoned and (expects_reasoning or _THINKS_ALOUD.search(body.text))
    if is_reasoning or is_json(body.text):
        return Excerpt()
    # The first tag is taken for the end of an empty block, so the last one closes only a block that is open.
    closed = addressed_text(_END_OF_REASONING + body.text + _END_OF_REASONING).text
    return body[: next(_ends(closed.removesuffix(_END_OF_REASONING)), 0)]


def _ends(text: str) -> Iterator[int]:
    """Yield the places where the text may stop, the last first."""
    outline = Outline(text)
    language = Language.of(text)
    prose_follows = False
    for block in reversed(outline.root.children):
        start, end = outline.span(block)
        if block.type == "paragraph":
            yield from _sentence_ends(text, start, end, language)
        elif prose_follows and block.type not in ("heading", "hr"):
            yield end
        has_words = bool(_LETTER.search(text, start, end))  # a bare number may yet become a list's next item
        prose_follows = has_words and block.type in ("paragraph", "heading")


def _sentence_ends(text: str, start: int, end: int, language: Language) -> Iterator[int]:
    """Yield the ends of a paragraph's sentences that are surely complete, each with its citations."""
    paragraph = text[start:end]
    cuts = set(sentence_cuts(paragraph, language)[1:])
    cuts.update(line.end() for line in re.finditer(r"\S *\r?\n", paragraph))
    for cut in sorted(cuts, reverse=True)[:_MOST_TRIES]:
        before = paragraph[:cut].rstrip()
        citations = _CITATIONS.match(text, start + len(before))
        assert citations is not None
        if _NEXT_SENTENCE.match(text, citations.end()) and _stands_alone(text[start : citations.end()]):
            yield citations.end()


def _stands_alone(paragraph: str) -> bool:
    """Return False for a lead-in, what may become a table's header, and an open bracket or mark."""
    line = paragraph.rpartition("\n")[2]
    if is_lead_in(line) or "|" in line or not _LETTER.search(line):
        return False
    if paragraph.count("`") % 2:
        return False
    prose = re.sub(r"`[^`]*`|\s\*\s|(?<=\d)\*(?=\d)", "", paragraph)
    if any(prose.count(opening) > prose.count(closing) for opening, closing in _PAIRS):
        return False
    return prose.count("**") % 2 == 0 and prose.count("*") % 2 == 0
