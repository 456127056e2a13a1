"""Words and sentences, for the signals and graders that compare texts."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise

from icu4py.breakers import WordBreaker
from sentencex import get_sentence_boundaries

from .language import Language

Span = tuple[int, int]

HAN = "\u3400-\u9fff"
#: Scripts whose words a pattern cannot find: they have no spaces, or marks that it does not take for letters.
SEGMENTED = "\u0590-\u1dff\u3040-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
WORD = re.compile(r"\w+")
_WORD_OR_RUN = re.compile(rf"(?P<run>[{SEGMENTED}]{{1,500}})|[^\W{SEGMENTED}]+")
_INLINE_CODE = re.compile(r"`[^`\n]+`")
# After an abbreviation that the rules lack, or inside a name such as ferret.Client.
_NO_SENTENCE_START = re.compile(r"\s{0,3}[a-zа-я]|(?<=[A-Za-z\d]\.)[A-Za-z\d_]")


def word_spans(text: str, pattern: re.Pattern[str] = _WORD_OR_RUN) -> Iterator[Span]:
    """What the pattern's group `run` matches is cut into words by ICU's dictionaries."""
    for match in pattern.finditer(text):
        if match["run"]:
            cuts = accumulate(map(len, WordBreaker(match[0], "zh")), initial=match.start())
            yield from (span for span in pairwise(cuts) if WORD.match(text, *span))
        else:
            yield match.span()


def words_of(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]


def content_stems(text: str, language: Language) -> list[str]:
    return [language.stem(word) for word in words_of(text) if not language.is_stopword(word)]


def sentence_cuts(text: str, language: Language) -> list[int]:
    """Return where each sentence starts, and the text's length. Code in backticks is never cut."""
    masked = _INLINE_CODE.sub(lambda code: "X" * len(code[0]), text)
    cuts = [0]
    for boundary in get_sentence_boundaries(language.code, masked):
        start = boundary["start_index"]
        if start and not _NO_SENTENCE_START.match(masked, start):
            cuts.append(start)
    return [*cuts, len(text)]


def sentence_spans(text: str) -> list[Span]:
    """Character offsets of each sentence, without the white space around it. No sentence spans two lines."""
    spans, language = [], Language.of(text)
    for line in re.finditer(r".+", text):
        for start, end in pairwise(sentence_cuts(line[0], language)):
            if WORD.search(piece := line[0][start:end]):
                spans.append((line.start() + end - len(piece.lstrip()), line.start() + start + len(piece.rstrip())))
    return spans


def sentence_relevance(question: str, context: str) -> list[tuple[Span, float]]:
    """Each sentence of the context with the share of the question's words that it holds, rare words counting more."""
    spans, language = sentence_spans(context), Language.of(question, context)
    asked = set(content_stems(question, language))
    held = [asked.intersection(content_stems(context[start:end], language)) for start, end in spans]
    frequency = Counter(word for words in held for word in words)
    weight = {word: math.log(1 + len(spans) / max(frequency[word], 1)) for word in asked}
    total = math.fsum(weight.values()) or 1.0
    return [(span, math.fsum(weight[word] for word in words) / total) for span, words in zip(spans, held, strict=True)]
