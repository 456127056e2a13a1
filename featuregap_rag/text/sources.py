"""Where in the passages each claim finds its best support, by BM25, and whether those that it cites back it."""

import logging
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import Any

from ..score import Score, Source
from .answers.citations import without_markers
from .answers.cited import NOWHERE, cited_by
from .answers.excerpt import Excerpt
from .language import Language
from .line_breaks import prose_sentence_spans
from .terms import Term, terms_of

_QUESTION_WEIGHT = 0.5  # beside the claim's 1, so that each claim of a long answer finds its own source
_LEAST_SHARE = 0.25  # of a claim's words, below which a passage does not support it
_AS_GOOD = 0.7  # cited passages back a claim if they score this much of what its source does
_MOST_CANDIDATES = 20  # passages, from the best down, that are tried for a claim


def explained(score: Score, question: str, passages: Sequence[str]) -> Score:
    """Return the score with each sentence's `source`, `cited` and `miscited` for these passages. It needs no model."""
    if not (score.sentences and passages):
        return score
    sample = "\n".join(passage[:2000] for passage in passages[:8])
    index = _indexed(tuple(passages), Language.of(question, sample))
    asked = _keys(terms_of(question, index.language))
    citations = cited_by(score.answer, [(sentence.start, sentence.end) for sentence in score.sentences], passages)
    sentences = []
    for sentence, cited in zip(score.sentences, citations, strict=True):
        claim = _Claim(score.answer[sentence.start : sentence.end], asked, index)
        real = [passage for passage in cited if passage != NOWHERE]
        is_rejected = sentence.uncertainty >= score.threshold
        miscited = bool(cited) and not (real and claim.is_backed_by(real, is_rejected))
        sentences.append(sentence.model_copy(update={"source": claim.source, "cited": real, "miscited": miscited}))
    return score.model_copy(update={"sentences": sentences}).with_passages(passages)


class _Ranker:
    """BM25 over texts that are given as their words."""

    def __init__(self, texts: Sequence[list[str]]) -> None:
        from bm25s import BM25

        logging.getLogger("bm25s").setLevel(logging.NOTSET)  # its import turns on debug lines in the app's log

        self._bm25 = BM25()
        self._bm25.index([words or ["-"] for words in texts or [[]]], show_progress=False)

    def scores(self, words: Set[str]) -> Any:
        """Return an array with each text's score."""
        return self._bm25.get_scores_from_ids(self._bm25.get_tokens_ids(sorted(words)))


class _Index:
    """The passages and their sentences, ready to be searched."""

    def __init__(self, passages: tuple[str, ...], language: Language) -> None:
        self.language = language
        self.sentences: list[Source] = []
        self.sentences_of: list[slice] = []  # each passage's, among `sentences`
        sentence_words: list[list[str]] = []
        passage_words = []
        for number, passage in enumerate(passages):
            first = len(self.sentences)
            for start, end in prose_sentence_spans(passage, language):
                self.sentences.append(Source(passage=number, start=start, end=end))
                sentence_words.append([term.key for term in terms_of(passage[start:end], language) if term.is_content])
            self.sentences_of.append(slice(first, len(self.sentences)))
            passage_words.append([word for words in sentence_words[first:] for word in words])
        self.words_of = [set(words) for words in passage_words]
        self.by_passage = _Ranker(passage_words)
        self.by_sentence = _Ranker(sentence_words)


_indexed = lru_cache(maxsize=4)(_Index)


class _Claim:
    """One claim, searched for together with the question."""

    def __init__(self, text: str, asked: set[str], index: _Index) -> None:
        terms = terms_of(without_markers(Excerpt.whole(text)).text, index.language)
        self._index = index
        self._asked = asked
        self._words = _keys(term for term in terms if not term.is_yes) or asked  # a bare yes is about the question
        self._values = _keys(term for term in terms if term.number is not None or term.is_capital) & self._words - asked
        self._passage_scores = self._scores(index.by_passage)
        self.source = self._best_sentence()

    def is_backed_by(self, cited: Sequence[int], is_rejected: bool) -> bool:
        """Tell whether these passages hold about as much of the claim as its source does, and the same values."""
        missing = {value for value in self._values if not any(value in self._index.words_of[own] for own in cited)}
        if is_rejected and (missing or self.source is None):
            return False
        if self.source is None:
            return True
        best = self.source.passage
        is_as_good = self._passage_scores[list(cited)].sum() >= _AS_GOOD * self._passage_scores[best]
        return bool(is_as_good) and missing.isdisjoint(self._index.words_of[best])

    def _scores(self, ranker: _Ranker) -> Any:
        return ranker.scores(self._words) + _QUESTION_WEIGHT * ranker.scores(self._asked)

    def _best_sentence(self) -> Source | None:
        for passage in (-self._passage_scores).argsort(stable=True)[:_MOST_CANDIDATES]:
            held = self._words & self._index.words_of[passage]
            if held and len(held) >= _LEAST_SHARE * len(self._words):
                own = self._index.sentences_of[passage]
                return self._index.sentences[own.start + self._scores(self._index.by_sentence)[own].argmax()]
        return None


def _keys(terms: Iterable[Term]) -> set[str]:
    return {term.key for term in terms if term.is_content}
