"""Where in the passages each claim finds its best support, and whether those that it cites back it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from ..score import Score, Sentence, Source
from .answers.citations import without_markers
from .answers.cited import NOWHERE, cited_by
from .answers.excerpt import Excerpt
from .language import Language
from .terms import Term, terms_of
from .words import sentence_spans

# Chosen on HotpotQA's calibration rows. A word that the claim adds to the question counts 1.
_ECHOED, _ASKED, _PAIR = 0.5, 0.35, 0.3
_IN_PASSAGE = 0.6  # of a word's weight, when it stands in another sentence of the passage, as a subject often does
_LEAST_SHARE = 0.25  # of a claim's words, below which nothing supports it
_AS_GOOD = 0.8  # a cited passage backs a claim if it holds this much of what the best one does
_MOST_CANDIDATES = 300  # sentences that are weighed for a claim: those with its rarest words


def explained(score: Score, question: str, passages: Sequence[str]) -> Score:
    """The score with each sentence's `source`, `cited` and `miscited` for these passages. It needs no model."""
    if not (score.sentences and passages):
        return score
    index = _indexed(tuple(passages), Language.of(question, "\n".join(passage[:2000] for passage in passages[:8])))
    citations = cited_by(score.answer, [(each.start, each.end) for each in score.sentences], passages)
    asked = _keys(terms_of(question, index.language))
    sentences = [
        _explained(each, score, asked, cited, index) for each, cited in zip(score.sentences, citations, strict=True)
    ]
    return score.model_copy(update={"sentences": sentences}).with_passages(passages)


class _Index:
    """The passages' sentences, by their words and pairs of words."""

    def __init__(self, passages: tuple[str, ...], language: Language) -> None:
        self.language = language
        self.places = [
            Source(passage=at, start=start, end=end)
            for at, passage in enumerate(passages)
            for start, end in sentence_spans(passage)
        ]
        self._sentences: dict[str, dict[int, None]] = defaultdict(dict)  # in order
        self._passages: dict[str, set[int]] = defaultdict(set)
        for number, place in enumerate(self.places):
            terms = terms_of(passages[place.passage][place.start : place.end], language)
            for key in _keys(terms) | _pairs(terms):
                self._sentences[key][number] = None
                self._passages[key].add(place.passage)

    def rarity(self, key: str) -> float:
        return math.log1p(len(self.places) / max(len(self._sentences.get(key, ())), 1))

    def holding(self, key: str) -> set[int]:
        return self._passages.get(key, set())

    def candidates(self, keys: Iterable[str]) -> set[int]:
        lists = sorted((self._sentences.get(key, {}) for key in keys), key=len)
        found: set[int] = set()
        for number in chain.from_iterable(lists):
            found.add(number)
            if len(found) == _MOST_CANDIDATES:
                break
        return found

    def by_passage(self, weights: dict[str, float], among: set[int]) -> dict[int, float]:
        found: dict[int, float] = defaultdict(float)
        for key, weight in weights.items():
            for passage in self.holding(key) & among:
                found[passage] += weight
        return found

    def best(self, weights: dict[str, float], candidates: set[int], wanted: set[int]) -> Source | None:
        around = self.by_passage(weights, wanted)
        found: dict[int, float] = defaultdict(float)
        for key, weight in weights.items():
            for number in self._sentences.get(key, {}).keys() & candidates:
                found[number] += weight * (1 - _IN_PASSAGE)
        ranked = (
            (own + _IN_PASSAGE * around[passage], -number)
            for number, own in found.items()
            if (passage := self.places[number].passage) in wanted
        )
        return self.places[-best[1]] if (best := max(ranked, default=None)) else None


_indexed = lru_cache(maxsize=4)(_Index)


def _explained(sentence: Sentence, score: Score, asked: set[str], cited: list[int], index: _Index) -> Sentence:
    claim = without_markers(Excerpt.whole(score.answer[sentence.start : sentence.end])).text
    terms = terms_of(claim, index.language)
    said = _keys(term for term in terms if not term.is_yes)
    shares = dict.fromkeys(asked, _ASKED) | {key: _ECHOED if key in asked else 1 for key in said}
    weights = {key: share * index.rarity(key) for key, share in sorted(shares.items())}
    pairs = {pair: _PAIR * index.rarity(pair) for pair in sorted(_pairs(terms))}
    own = {key: weights[key] for key in sorted(said or asked)}  # a bare yes or no is about the question's words
    candidates, whole = index.candidates(weights | pairs), sum(own.values())
    held = index.by_passage(own, {index.places[number].passage for number in candidates})
    enough = {passage for passage, found in held.items() if found / whole >= _LEAST_SHARE}
    source = index.best(weights | pairs, candidates, enough)

    def is_cited(key: str) -> bool:
        return not index.holding(key).isdisjoint(cited)

    values = {term.key for term in terms if term.key in said - asked and (term.number is not None or term.is_capital)}
    missing = [key for key in values if not is_cited(key)]
    is_doubted, support = sentence.uncertainty >= score.threshold, index.by_passage(weights | pairs, enough)
    together = sum(weight for key, weight in (weights | pairs).items() if is_cited(key))
    is_weaker = source is not None and together < _AS_GOOD * support[source.passage]
    is_elsewhere = source is not None and any(source.passage in index.holding(key) for key in missing)
    is_unbacked = is_doubted and (bool(missing) or source is None)
    miscited = bool(cited) and (cited == [NOWHERE] or is_weaker or is_elsewhere or is_unbacked)
    real = [passage for passage in cited if passage != NOWHERE]
    return sentence.model_copy(update={"source": source, "cited": real, "miscited": miscited})


def _keys(terms: Iterable[Term]) -> set[str]:
    return {term.key for term in terms if term.is_content}


def _pairs(terms: Sequence[Term]) -> set[str]:
    return {f"{first.key} {then.key}" for first, then in pairwise(terms) if first.is_content or then.is_content}
