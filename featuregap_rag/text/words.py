"""Words and sentences, for the signals and graders that compare texts."""

import math
import re
from collections import Counter
from itertools import pairwise

Span = tuple[int, int]

HAN = "\u3400-\u9fff"
WORD = re.compile(r"\w+")
STOPWORDS = frozenset(
    """a about after all also am an and any are as at be been before being between both but by can could did do does
    during each for from had has have he her here him his how i if in into is it its many may me more most much my
    of on or our s she should so some such than that the their them then there these they this those through to
    was we were what when where which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
# A full stop after an initial, a title or a list number ends no sentence.
_BOUNDARY = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Jr|vs|No))(?<!\bMrs)(?<!^\d)(?<!^\d\d)[.!?]["')\]]?(?=\s+[^a-z\s])|[\n。]""",
    re.MULTILINE,
)


def stem(word: str) -> str:
    """A crude key that makes "directed" meet "director". Numbers stay whole."""
    word = word.casefold()
    return word if word[0].isdigit() else (word[:-1] if len(word) > 3 and word[-1] == "s" else word)[:5]


def content_stems(text: str) -> list[str]:
    return [stem(word) for word in WORD.findall(text) if word.casefold() not in STOPWORDS]


def sentence_spans(text: str) -> list[Span]:
    """Character offsets of each sentence, without the white space around it."""
    cuts = [0, *(match.end() for match in _BOUNDARY.finditer(text)), len(text)]
    spans = []
    for start, end in pairwise(cuts):
        piece = text[start:end]
        if WORD.search(piece):
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
    return spans


def sentence_relevance(question: str, context: str) -> list[tuple[Span, float]]:
    """Each sentence of the context with the share of the question's words that it holds, rare words counting more."""
    spans = sentence_spans(context)
    asked = set(content_stems(question))
    held = [asked.intersection(content_stems(context[start:end])) for start, end in spans]
    frequency = Counter(word for words in held for word in words)
    weight = {word: math.log(1 + len(spans) / max(frequency[word], 1)) for word in asked}
    total = math.fsum(weight.values()) or 1.0
    return [(span, math.fsum(weight[word] for word in words) / total) for span, words in zip(spans, held, strict=True)]
