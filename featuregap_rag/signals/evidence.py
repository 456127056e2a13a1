"""A context as words that stand near one another, in a sentence or in a table's row and column."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ..text.language import Language
from ..text.terms import terms_of
from ..text.words import sentence_spans

_CELL_BORDER = re.compile(r"\||\t| {3,}")
_REACH = 5.0  # words, over which nearness within a sentence fades
_IN_SENTENCE, _IN_NEXT_SENTENCE = 0.4, 0.2
_NEGATION_REACH = 3


class Evidence:
    """Arrays have one entry for each of the context's words."""

    def __init__(self, context: str, language: Language) -> None:
        self.language = language
        self.terms = terms = terms_of(context, language) or terms_of("none", language)
        starts = np.array([term.start for term in terms])
        self.sentence = np.searchsorted([start for start, _ in sentence_spans(context)], starts, side="right")
        self._column, self._is_header = _columns(context, starts)
        self.places: dict[str, list[int]] = defaultdict(list)
        for place, term in enumerate(terms):
            self.places[term.key].append(place)
        self.words = {term.word for term in terms}
        keys = [term.key for term in terms]
        self.runs = {run for size in (2, 3, 4) for run in zip(*(keys[at:] for at in range(size)), strict=False)}
        self.frames = set(zip(keys, keys[2:], strict=False))  # the two words around another
        self.is_number = np.array([term.number is not None for term in terms])
        self.is_capital = np.array([term.is_capital and term.is_content for term in terms])
        self.is_content = np.array([term.is_content for term in terms])
        negations = np.array([term.is_negation for term in terms])
        self.is_negated = np.convolve(negations, np.ones(_NEGATION_REACH + 1))[: len(terms)] > 0
        self.in_negative_sentence = np.isin(self.sentence, self.sentence[negations])
        self._nearness: dict[str, np.ndarray] = {}

    def rarity(self, key: str) -> float:
        return float(np.log1p((self.sentence[-1] + 1) / max(len(self.places.get(key, ())), 1)))

    def company(self, keys: Iterable[str]) -> np.ndarray:
        """How near each word stands to these, from 0 to 1; rare ones count for more."""
        weights = {key: self.rarity(key) for key in sorted(keys)}
        found = (weight * self.nearness(key) for key, weight in weights.items() if key in self.places)
        near = sum(found, np.zeros(len(self.terms)))
        return near / (sum(weights.values()) or 1)

    def nearness(self, key: str) -> np.ndarray:
        if key not in self._nearness:
            places, every = np.array(self.places[key]), np.arange(len(self.terms))
            after = np.searchsorted(places, every).clip(max=len(places) - 1)
            near = np.zeros(len(every), np.float32)
            for other in (places[after], places[(after - 1).clip(0)]):
                fading = np.where(self._column > 0, 1, np.exp(-np.abs(every - other) / _REACH))
                within = _IN_SENTENCE + (1 - _IN_SENTENCE) * fading
                apart = self.sentence - self.sentence[other]
                follows = (apart == 1) & (self._column == 0)
                near = np.maximum(near, np.where(apart == 0, within, follows * _IN_NEXT_SENTENCE), dtype=np.float32)
            near[np.isin(self._column, self._column[places[self._is_header[places]]])] = 1
            self._nearness[key] = near
        return self._nearness[key]


_kept = lru_cache(maxsize=4)(Evidence)  # answers to one context are read one after another


def evidence_of(question: str, context: str) -> Evidence:
    return _kept(context, Language.of(question, context))


def _columns(context: str, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's column, numbered from 1 through all tables and 0 outside them, and whether it is in a header."""
    column, is_header = np.zeros(len(starts), int), np.zeros(len(starts), bool)
    first_column, was_row = 0, False
    for line in re.finditer(r".*\n?", context):
        borders = [line.start() + border.start() for border in _CELL_BORDER.finditer(line[0])]
        inside = slice(*np.searchsorted(starts, line.span()))
        if borders:
            first_column = first_column if was_row else line.start() + 1
            column[inside], is_header[inside] = first_column + np.searchsorted(borders, starts[inside]), not was_row
        was_row = bool(borders)
    return column, is_header
