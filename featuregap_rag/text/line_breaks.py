"""Sentences of a passage whose lines were broken at a margin, as in PDFs, e-mails and many manuals."""

import re
from itertools import pairwise

from .language import Language
from .words import Span, sentence_spans

_SHORTEST_FULL_LINE = 30  # characters; a shorter line is a title or an entry, and was not broken by a margin
_SENTENCE_END = re.compile(r"[.!?:。！？：][\"'”’»)\]*_]{0,3}(?: ?\[\d{1,3}\])?\Z")  # and a footnote's mark
_HEADING_OR_ROW = re.compile(r"#|.*[|\t]")
_ITEM_OR_LABEL = re.compile(r"[-*+•>]\s|\d{1,3}[.)]\s|\[\d{1,3}\]|\w+:\s|\W*\Z")


def prose_sentence_spans(text: str, language: Language) -> list[Span]:
    """Return where each sentence stands, even if it runs over several lines.

    Lines that lead to no full stop, such as those of a log or of code, stay apart.
    """
    spans = []
    for start, end in sentence_spans(_with_lines_joined(text), language):
        sentence = text[start:end]
        if "\n" in sentence and not _SENTENCE_END.search(sentence):
            spans += [(start + first, start + last) for first, last in sentence_spans(sentence, language)]
        else:
            spans.append((start, end))
    return spans


def _with_lines_joined(text: str) -> str:
    """Return the text with spaces for the line breaks inside sentences, so that its offsets stay valid."""
    pieces = []
    for line, following in pairwise([*text.split("\n"), ""]):
        if _runs_on(line.strip(), following.strip()):
            pieces.append(line.replace("\r", " ") + " ")
        else:
            pieces.append(line + "\n")
    return "".join(pieces)[: len(text)]


def _runs_on(line: str, following: str) -> bool:
    """Return whether a sentence of this line may go on in the following one."""
    if len(line) < _SHORTEST_FULL_LINE or _SENTENCE_END.search(line):
        return False
    if _HEADING_OR_ROW.match(line) or _HEADING_OR_ROW.match(following):
        return False
    if _ITEM_OR_LABEL.match(following):
        return False
    # Metadata such as `title: …` stands above a passage's text, which opens with a capital.
    is_metadata = re.match(r"\w+: ", line) and following[0].isupper()
    return not is_metadata
