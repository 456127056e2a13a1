"""A context as words that stand near one another, in a sentence or in the row and column of a table or record."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..text.language import Language
from ..text.terms import Term, rounds_to, terms_of
from .layout import Layout

_REACH = 5.0  # words, over which nearness within a sentence fades
_IN_SENTENCE = 0.4  # the least nearness within a sentence
_IN_NEXT_SENTENCE = 0.2


class Evidence:
    """The words of a context. Each array has one entry for each word, and a word's index is its place."""

    def __init__(self, context: str, language: Language) -> None:
        layout = Layout.of(context, language)
        terms = layout.terms
        self.language = language
        self.terms = terms
        self.sentence = np.array(layout.sentence)
        self.is_negated = np.array(layout.is_negated)
        self.column = np.array(layout.column)
        self._is_header = np.array(layout.is_header)
        self._is_record_key = self._is_header & (self.column < 0)

        self.places: dict[str, list[int]] = defaultdict(list)
        self._keys_by_meaning: dict[str, list[str]] = defaultdict(list)
        for place, term in enumerate(terms):
            self.places[term.key].append(place)
            if term.meaning:
                self._keys_by_meaning[term.meaning].append(term.key)
        self.words = {term.word: term.key for term in terms}
        self._numbers = sorted({(term.number, term.key) for term in terms if term.number and term.number > 0})

        keys = [term.key for term in terms]
        self.runs: set[tuple[str, ...]] = set()  # of two to four words
        for size in (2, 3, 4):
            self.runs.update(zip(*(keys[offset:] for offset in range(size)), strict=False))
        self.frames = set(zip(keys, keys[2:], strict=False))  # the two words around another

        self.is_number = np.array([term.number is not None for term in terms])
        self.is_capital = np.array([term.is_capital and term.is_content for term in terms])
        self.is_name = self.is_capital & ~self._is_header
        self.is_content = np.array([term.is_content for term in terms])
        is_negation = np.array([term.is_negation for term in terms])
        self.in_negative_sentence = np.isin(self.sentence, self.sentence[is_negation])
        self._nearness: dict[str, np.ndarray] = {}
        self._rarity: dict[str, float] = {}

    def read(self, text: str, decimal_mark: str | None) -> list[Term]:
        """Return a text's terms. A quantity or date that the context writes another way gets the context's key."""
        terms = terms_of(text, self.language, decimal_mark)
        for index, term in enumerate(terms):
            key = self._key_in_context(term)
            if key != term.key:
                terms[index] = replace(term, key=key)
        return terms

    def _key_in_context(self, term: Term) -> str:
        same_meaning = self._keys_by_meaning.get(term.meaning or "")
        if same_meaning:
            return term.key if term.key in same_meaning else same_meaning[0]
        if term.key in self.places or not term.number or math.isnan(term.number):
            return term.key
        if term.word in self.words:  # copied from a language with the other decimal mark
            return self.words[term.word]
        figure, _, scale = term.word.partition(" ")
        if figure in self.words and scale.isalpha() and f"{scale}s" in self.words:  # a table "in millions"
            return self.words[figure]
        above = bisect_left(self._numbers, (term.number, ""))
        for number, key in self._numbers[max(above - 1, 0) : above + 1]:
            if rounds_to(number, term.number, term.step):
                return key
        return term.key

    def rarity(self, key: str) -> float:
        """Return more for a word that fewer sentences hold. The key of many records counts once, like a header."""
        if key not in self._rarity:
            is_record_key = self._is_record_key[self.places.get(key, [])]
            count = np.count_nonzero(~is_record_key) + is_record_key.any()
            self._rarity[key] = float(np.log1p((self.sentence[-1] + 1) / max(count, 1)))
        return self._rarity[key]

    def nearness_to_all(self, keys: Iterable[str]) -> np.ndarray:
        """Return how near each word stands to these words, from 0 to 1. Rare ones count for more."""
        near = np.zeros(len(self.terms))
        weights = []
        for key in sorted(keys):
            weights.append(self.rarity(key))
            if key in self.places:
                near += weights[-1] * self.nearness(key)
        return near / (sum(weights) or 1)

    def nearness(self, key: str) -> np.ndarray:
        """Return how near each word stands to this word, from 0 to 1. A header is next to all of its column."""
        if key not in self._nearness:
            places = np.array(self.places[key])
            near = self._nearness_in_sentences(places[~self._is_record_key[places]])
            headed_columns = self.column[places[self._is_header[places]]]
            near[np.isin(self.column, headed_columns)] = 1
            self._nearness[key] = near
        return self._nearness[key]

    def _nearness_in_sentences(self, places: np.ndarray) -> np.ndarray:
        near = np.zeros(len(self.terms), np.float32)
        if not len(places):
            return near
        every_place = np.arange(len(self.terms))
        in_prose = self.column == 0
        following = np.searchsorted(places, every_place).clip(max=len(places) - 1)
        for neighbour in (places[following], places[(following - 1).clip(0)]):
            fading = np.where(in_prose, np.exp(-np.abs(every_place - neighbour) / _REACH), 1)
            within = _IN_SENTENCE + (1 - _IN_SENTENCE) * fading
            apart = self.sentence - self.sentence[neighbour]
            in_next = (apart == 1) & in_prose
            near = np.maximum(near, np.where(apart == 0, within, in_next * _IN_NEXT_SENTENCE), dtype=np.float32)
        return near


_kept = lru_cache(maxsize=4)(Evidence)  # answers to one context are read one after another


def evidence_of(question: str, context: str) -> Evidence:
    """Return the evidence in a context, whose language the question helps to tell."""
    return _kept(context, Language.of(question, context))
