"""Dates whose day and month the evidence has the other way round."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ..language import Language
from ..terms import Term, terms_of
from ..words import Span
from .findings import Check, Mismatch
from .quantities import Quantities

_YEAR_FIRST = re.compile(r"(?<!\d)\d{4}[/-](?P<month>\d\d?)[/-](?P<day>\d\d?)(?!\d)")
_WITH_POINTS = re.compile(r"(?<![\d.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.\d{4}")
_EAST_ASIAN = re.compile(r"(?<!\d)(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日号일]")
_EITHER_WAY = re.compile(r"(?<![\d/-])(\d\d?)[/-](\d\d?)(?!\d)")
_DAY_THEN_MONTH = re.compile(r"(?:st|nd|rd|th|er|\.)? (?:of |de )?")


class _Date(NamedTuple):
    month: int
    day: int


class Dates:
    """The days of the year that the evidence names."""

    def __init__(self, quantities: Quantities) -> None:
        self._quantities = quantities

    def check(self, text: str) -> Iterator[Mismatch]:
        """Yield the text's dates that the evidence lacks, if it has them with day and month swapped."""
        if not re.search(r"\d", text):
            return
        language = self._quantities.language
        for date, span in _dates_in(text, terms_of(text, language), language):
            swapped = _Date(month=date.day, day=date.month)
            if swapped in self._dates and date not in self._dates and date not in self._unclear:
                yield Mismatch(Check.DATE, span, self._dates[swapped])

    @cached_property
    def _dates(self) -> dict[_Date, str]:
        evidence = self._quantities.evidence
        found = _dates_in(evidence, self._quantities.terms, self._quantities.language)
        return {date: evidence[start:end] for date, (start, end) in found}

    @cached_property
    def _unclear(self) -> set[_Date]:
        """Both readings of each date such as 03/09."""
        pairs = [(int(first), int(second)) for first, second in _EITHER_WAY.findall(self._quantities.evidence)]
        return {_Date(*pair) for pair in pairs} | {_Date(*reversed(pair)) for pair in pairs}


def _dates_in(text: str, terms: Sequence[Term], language: Language) -> Iterator[tuple[_Date, Span]]:
    """Yield the dates that can be read in one way only."""
    for pattern in (_YEAR_FIRST, _WITH_POINTS, _EAST_ASIAN):
        for match in pattern.finditer(text):
            yield _Date(int(match["month"]), int(match["day"])), match.span()
    for place, name in enumerate(terms):
        month = language.month(name.word) if name.meaning else None
        if month is None:
            continue
        for day in terms[max(place - 3, 0) : place + 2]:
            if not (day.word.isdecimal() and len(day.word) <= 2):
                continue
            if text[name.end : day.start] in (" ", ". ") and day.start > name.start:
                yield _Date(month, int(day.word)), (name.start, day.end)
            elif day.start < name.start and _DAY_THEN_MONTH.fullmatch(text, day.end, name.start):
                yield _Date(month, int(day.word)), (day.start, name.end)
