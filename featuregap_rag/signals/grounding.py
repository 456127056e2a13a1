"""Whether the answer's own words stand in the context, and near the question's. Needs nothing of the model."""

from collections.abc import Set
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..text.language import Language
from ..text.words import content_stems, sentence_relevance, sentence_spans, words_of
from .trace import Trace

_YES_OR_NO = frozenset({"is", "are", "was", "were", "do", "does", "did", "can", "has", "have"})


class _Evidence:
    def __init__(self, question: str, context: str) -> None:
        sentences = sentence_relevance(question, context) or [((0, 0), 0.0)]
        language = Language.of(question, context)
        self.sentences = [set(content_stems(context[start:end], language)) for (start, end), _ in sentences]
        self.relevance = np.array([share for _, share in sentences])
        self.stems = set().union(*self.sentences)
        words = words_of(context.casefold())
        self.pairs = set(pairwise(words))
        self.length = len(words)

    def support(self, stems: Set[str]) -> np.ndarray:
        """The share of these stems in each sentence."""
        return np.array([_share(stems, sentence) for sentence in self.sentences])


_evidence = lru_cache(maxsize=1)(_Evidence)  # an answer's sentences are read one after another


def grounding(trace: Trace) -> np.ndarray:
    evidence, language = _evidence(trace.question, trace.context), trace.language
    asked, given = set(content_stems(trace.question, language)), set(content_stems(trace.answer, language))
    new = given - asked
    support = evidence.support(new)
    source = (support + 0.01 * evidence.relevance).argmax()  # the sentence that the answer was most likely taken from
    words, question_words = words_of(trace.answer), words_of(trace.question.casefold())
    by_sentence = [
        set(content_stems(trace.answer[start:end], language)) - asked for start, end in sentence_spans(trace.answer)
    ]
    return np.array(
        [
            _share(asked, evidence.stems),
            _share(_names(trace.question, language), evidence.stems),
            np.log1p(len(asked - evidence.stems)),
            evidence.relevance.max(),
            _share(new, evidence.stems),
            _share(_names(trace.answer, language) - asked, evidence.stems),
            np.log1p(len(new - evidence.stems)),
            min((_share(stems, evidence.stems) for stems in by_sentence), default=1.0),
            _share(set(pairwise(word.casefold() for word in words)), evidence.pairs),
            support.max(),
            evidence.relevance[source],
            evidence.relevance.max() - evidence.relevance[source],
            (support * evidence.relevance).max(),
            evidence.support(given).max(),
            _share(asked, given),
            not new,
            bool(_names(trace.answer, language) - asked),
            bool(question_words) and question_words[0] in _YES_OR_NO,
            "or" in question_words,
            np.log1p(evidence.length),
        ],
        dtype=float,
    )


def _share(wanted: Set, found: Set) -> float:
    return len(wanted & found) / len(wanted) if wanted else 1.0


def _names(text: str, language: Language) -> set[str]:
    """Capitalised words and numbers, which a paraphrase leaves as they are."""
    names = {language.stem(word) for word in words_of(text) if word[0].isupper() or word[0].isdigit()}
    return names.intersection(content_stems(text, language))
