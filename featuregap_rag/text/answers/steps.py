"""Where an answer gives steps, of which none may be left out."""

import re
from collections.abc import Iterator

from ..words import Span, sentence_spans
from .outline import Outline

_ASKS_HOW = re.compile(
    r"\bhow (?:to|(?:do|can|should|would|does) (?:i|we|you|one))\b|\b(?:wie|comment|c[oó]mo|come|hoe|как)\b"
    r"|如何|怎[么样]|どうやって|方法|어떻게",
    re.IGNORECASE,
)
_NAMES_STEPS = re.compile(
    r"\b(?:steps?|procedure|instructions|in (?:this )?order|schritte?|étapes?|pasos?|passos?|шаги?)\b|步|手順|단계"
    r"|^\W{0,4}to \w+",
    re.IGNORECASE,
)
_ITEM_GIVES_AN_ORDER = re.compile(
    r"^[ \t]*[-*+] \W{0,2}(?:add|apply|ask|call|check|choose|click|close|confirm|connect|copy|create|delete|disable"
    r"|download|edit|enable|enter|fill|go|hold|insert|install|log|make|open|pay|pick|press|put|release|remove|restart"
    r"|run|save|select|send|set|sign|start|stop|submit|switch|take|tap|turn|type|unplug|upload|wait) ",
    re.IGNORECASE | re.MULTILINE,
)
_OPENS_A_STEP = re.compile(
    r"[\W\d]{0,9}(?:(?:step|schritt|étape|paso|passo|шаг) \d"
    r"|(?:first|second|third|next|last)(?:ly)?,|(?:then|finally|after that|afterwards|zuerst|dann|danach|d'abord"
    r"|ensuite|puis|enfin|primero|luego|después|сначала|затем)\b|第.步|首先|然后|最后)",
    re.IGNORECASE,
)


def step_spans(text: str, outline: Outline, question: str) -> Iterator[Span]:
    """Yield the stretches that are steps: numbered lists, sentences in a sequence, and lists or code that say how."""
    asks_how = bool(_ASKS_HOW.search(question) or _NAMES_STEPS.search(question))
    numbered = []
    introduction = ""
    for block in outline.root.walk():
        if block.type in ("paragraph", "heading"):
            introduction = text[slice(*outline.span(block))]
        elif block.type == "ordered_list":
            numbered.append(outline.span(block))
        elif block.type in ("bullet_list", "table", "fence"):
            start, end = outline.span(block)
            first_line = text[start:end].partition("\n")[0]
            gives_orders = _ITEM_GIVES_AN_ORDER.search(text, start, end)
            if asks_how or gives_orders or _NAMES_STEPS.search(f"{introduction} {first_line}"):
                yield start, end
    if numbered:  # code or a remark between two items splits a list in two
        yield numbered[0][0], max(end for _, end in numbered)
    yield from _sequence(text)


def _sequence(text: str) -> Iterator[Span]:
    """Yield the stretch from the sentence before the first "then" to the end of the last one's section."""
    sentences = sentence_spans(text)
    marked = [index for index, (start, _) in enumerate(sentences) if _OPENS_A_STEP.match(text, start)]
    if not marked:
        return
    start = sentences[max(marked[0] - 1, 0)][0]
    last_start, end = sentences[marked[-1]]
    is_title = text.startswith(("#", "*"), last_start)
    yield start, len(text) if is_title else end
