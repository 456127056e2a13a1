"""Words and sentences, for the signals and graders that compare texts.

`word_spans` is the one word splitter. Three callers give it a pattern of their own. Stored probes were fitted on the
words of `terms` (numbers stay whole), and the shipped weights of `manners` on its words (Chinese by the character), so
neither pattern may change. The match grader's keeps a number's sign and drops its ordinal ending.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Set
from itertools import accumulate, pairwise
from typing import Any

from icu4py.breakers import WordBreaker
from sentencex import get_sentence_boundaries

from .language import Language

Span = tuple[int, int]

HAN = "\u3400-\u9fff"
#: Scripts whose words a pattern cannot find: they have no spaces, or marks that it does not take for letters.
SEGMENTED = "\u0590-\u1dff\u3040-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
WORD = re.compile(r"\w+")
_WORD_OR_RUN = re.compile(rf"(?P<run>[{SEGMENTED}]{{1,500}})|[^\W{SEGMENTED}]+")
_WINDOW = 8_000  # characters that are cut into sentences at once: pairing quotation marks takes their square
_INLINE_CODE = re.compile(r"`[^`\n]+`")
# After an abbreviation that the rules lack, or inside a name such as ferret.Client.
_NO_SENTENCE_START = re.compile(r"\s{0,3}[a-zа-я]|(?<=[A-Za-z\d]\.)[A-Za-z\d_]")


def word_spans(text: str, pattern: re.Pattern[str] = _WORD_OR_RUN) -> Iterator[Span]:
    """Yield where each word stands. What the pattern's group `run` matches is cut by ICU's dictionaries."""
    for match in pattern.finditer(text):
        if match.lastgroup != "run":
            yield match.span()
            continue
        lengths = map(len, WordBreaker(match["run"], "zh"))
        for start, end in pairwise(accumulate(lengths, initial=match.start())):
            if WORD.match(text, start, end):
                yield start, end


def words_of(text: str, pattern: re.Pattern[str] = _WORD_OR_RUN) -> list[str]:
    """Return the words of a text, as they are written."""
    return [text[start:end] for start, end in word_spans(text, pattern)]


def content_stems(text: str, language: Language) -> list[str]:
    """Return the stem of each word that is no stopword."""
    return [language.stem(word) for word in words_of(text) if not language.is_stopword(word)]


def shared_stems(first: str, second: str, language: Language) -> set[str]:
    """Return the content stems that both texts have."""
    return set(content_stems(first, language)).intersection(content_stems(second, language))


def share_found(wanted: Set[Any], found: Set[Any]) -> float:
    """Return the share of `wanted` that is in `found`, and 1 if nothing is wanted."""
    return len(wanted & found) / len(wanted) if wanted else 1.0


def sentence_cuts(text: str, language: Language) -> list[int]:
    """Return where each sentence starts, and the text's length. Code in backticks is never cut."""
    masked = _INLINE_CODE.sub(lambda code: "X" * len(code[0]), text)
    cuts = [0]
    for start in _sentence_starts(masked, language):
        if not _NO_SENTENCE_START.match(masked, start):
            cuts.append(start)
    return [*cuts, len(text)]


def _sentence_starts(text: str, language: Language) -> Iterator[int]:
    """Yield the start of each sentence but the first. A long text is read in windows, each from a sentence's start."""
    offset = 0
    while offset < len(text):
        window_end = offset + _WINDOW
        boundaries = get_sentence_boundaries(language.code, text[offset:window_end])
        starts = [offset + boundary["start_index"] for boundary in boundaries if boundary["start_index"]]
        yield from starts
        offset = starts[-1] if starts and window_end < len(text) else window_end


def sentence_spans(text: str, language: Language | None = None) -> list[Span]:
    """Return where each sentence stands, without the white space around it. No sentence spans two lines."""
    language = language or Language.of(text)
    spans = []
    for line in re.finditer(r".+", text):
        for start, end in pairwise(sentence_cuts(line[0], language)):
            sentence = line[0][start:end]
            if WORD.search(sentence):
                first = line.start() + end - len(sentence.lstrip())
                spans.append((first, first + len(sentence.strip())))
    return spans


def sentence_relevance(question: str, context: str) -> list[tuple[Span, float]]:
    """Return each sentence of the context with its share of the question's words. Rare words count for more."""
    language = Language.of(question, context)
    spans = sentence_spans(context)
    asked = set(content_stems(question, language))
    held_by_sentence = [asked.intersection(content_stems(context[start:end], language)) for start, end in spans]
    frequency = Counter(word for held in held_by_sentence for word in held)
    weight = {word: math.log(1 + len(spans) / max(frequency[word], 1)) for word in asked}
    total = math.fsum(weight.values()) or 1.0
    shares = [math.fsum(weight[word] for word in held) / total for held in held_by_sentence]
    return list(zip(spans, shares, strict=True))
