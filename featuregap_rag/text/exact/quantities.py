"""Numbers that stand in the evidence, but with another unit, currency or sign."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..language import Language
from ..terms import Term, terms_of
from .findings import Check, Mismatch
from .units import MONEY, SHARE, TIME, Unit, Units, conversion, unit_at_start, unit_names

_CURRENCY_BEFORE = re.compile(r"(?P<currency>[A-Z]{0,2}[$€£¥₹₩₽]|\b[A-Z]{3}) ?[−-]?$")
_KEY = re.compile(r"(?:_|(?<=[a-z])(?=[A-Z]))([A-Za-z][a-z]*)[\"']: ?[\"']?-?$")  # "dose_mcg": 75
_IN_DATA = re.compile(r"[|\t:,][ \"']*$|  $")
_RISE = re.compile(r"rose|ris(?:e[sn]?|ing)|up|gain(?:ed|s)?|gr[eo]w[ns]?|increase[ds]?|climbed|stieg|subió|augmenté")
_FALL = re.compile(r"fell|fall(?:en|s|ing)?|down|los[ts]|drop(?:ped|s)?|decrease[ds]?|decline[ds]?|fiel|bajó|baissé")
_LOOKED_BACK = 40  # characters before a number, for its sign, its currency or its key
_NEAR = 3  # words between a number and what it counts, or the verb of its change
_MOST_COMPARED = 40  # mentions of one number, or quantities of one kind
_TOLERANCE = 0.05  # of a conversion that was rounded


@dataclass(frozen=True)
class Quantity:
    """A number with what stands around it."""

    place: int  # among the text's terms
    term: Term
    start: int  # with its sign and its currency
    end: int  # with its unit
    sign: int  # 0 if none is written
    units: Units
    is_in_data: bool  # a cell or a field, and not part of a sentence

    @property
    def value(self) -> float:
        return self.term.number or 0.0

    def is_a(self, kind: str) -> bool:
        return any(unit.kind == kind for unit in self.units)


class Quantities:
    """The quantities in the evidence."""

    def __init__(self, evidence: str, language: Language) -> None:
        self.evidence = evidence
        self.language = language

    def check(self, text: str, decimal_mark: str | None) -> Iterator[Mismatch]:
        """Yield the text's numbers in digits that the evidence has only with another meaning."""
        if not re.search(r"\d", text):
            return
        terms = terms_of(text, self.language, decimal_mark)
        has_new_words = any(term.is_content and term.key not in self._keys for term in terms)
        is_denied = any(term.is_negation for term in terms)
        for said in _quantities_in(text, terms, self.language):
            mentions = self._mentions.get(said.term.key)
            if is_denied or not mentions or len(mentions) > _MOST_COMPARED or not said.term.word[0].isdecimal():
                continue
            check = self._other_unit(said, mentions) or self._other_share(said, terms, mentions)
            check = check or _other_sign(said, terms, mentions, has_new_words)
            if check:
                yield Mismatch(check, (said.start, said.end), self._shown(check, said, mentions))

    def _shown(self, check: Check, said: Quantity, mentions: Sequence[Quantity]) -> str:
        if check is Check.CURRENCY:
            return " and ".join(sorted(unit.name for unit in self._currencies - said.units))
        return self.evidence[mentions[0].start : mentions[0].end]

    def _other_unit(self, said: Quantity, mentions: Sequence[Quantity]) -> Check | None:
        if not said.units or any(said.units & mention.units for mention in mentions):
            return None
        if all(unit.kind == MONEY for unit in said.units):
            is_foreign = self._currencies and said.units.isdisjoint(self._currencies)
            is_swapped = all(mention.is_a(MONEY) for mention in mentions) and not self._follows(said)
            return Check.CURRENCY if is_foreign or is_swapped else None
        if not all(mention.units for mention in mentions):  # a bare number may have its unit in a header
            return None
        kinds = {unit.kind for unit in said.units} & {unit.kind for mention in mentions for unit in mention.units}
        if not kinds or self._follows(said):
            return None
        return Check.TIME_UNIT if TIME in kinds else Check.UNIT

    def _follows(self, said: Quantity) -> bool:
        """Tell whether a quantity is another one converted, or a sum, difference or multiple of those in its unit."""
        for unit in said.units:
            values = self._values.get(unit, [])[:_MOST_COMPARED]
            for first in values:
                results = [result for second in values for result in (first + second, first - second)]
                results += [first * factor for factor in (0.5, 2, 3, 4)]
                if any(abs(result - said.value) < 0.006 for result in results):
                    return True
            if unit.kind != MONEY and self._converts_to(said.value, unit):
                return True
        return False

    def _converts_to(self, value: float, target: Unit) -> bool:
        for source, values in self._values.items():
            if source == target or source.kind != target.kind:
                continue
            factor, offset = conversion(source, target) or (0, 0)
            others = (other for other in values[:_MOST_COMPARED] if other != value)
            if any(abs(other * factor + offset - value) <= _TOLERANCE * value for other in others):
                return True
        return False

    def _other_share(self, said: Quantity, terms: Sequence[Term], mentions: Sequence[Quantity]) -> Check | None:
        """Find "6% of tests" for "6 tests", and the other way round."""
        counted = _counted(said, terms)
        if not counted or "100" in self._keys:
            return None
        for mention in mentions:
            is_one_a_share = said.is_a(SHARE) != mention.is_a(SHARE)
            if not is_one_a_share or _counted(mention, self.terms) != counted:
                return None
        return Check.PERCENTAGE

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.evidence, self.language)

    @cached_property
    def _keys(self) -> set[str]:
        return {term.key for term in self.terms}

    @cached_property
    def _mentions(self) -> dict[str, list[Quantity]]:
        mentions = defaultdict(list)
        for quantity in _quantities_in(self.evidence, self.terms, self.language):
            mentions[quantity.term.key].append(quantity)
        return mentions

    @cached_property
    def _values(self) -> dict[Unit, list[float]]:
        values = defaultdict(list)
        for mentions in self._mentions.values():
            for unit in {unit for mention in mentions for unit in mention.units}:
                values[unit].append(mentions[0].value)
        return values

    @cached_property
    def _currencies(self) -> set[Unit]:
        """Those that are named anywhere, as in a header or in a field of its own."""
        names = unit_names(self.language)
        words = set(re.findall(r"[^\W\d_]{3,}|[$€£¥₹₩₽]", self.evidence.lower()))
        named = {unit for word in words for unit in names.get(word, ())}
        return {unit for unit in named | self._values.keys() if unit.kind == MONEY}


def _other_sign(
    said: Quantity, terms: Sequence[Term], mentions: Sequence[Quantity], has_new_words: bool
) -> Check | None:
    signs = {mention.sign for mention in mentions}
    if len(signs) > 1 or signs <= {0, said.sign}:
        return None
    if said.sign:
        return Check.SIGN
    is_negative = signs == {-1}
    words = [term.word for term in terms[max(said.place - _NEAR, 0) : said.place + _NEAR]]
    rises = any(_RISE.fullmatch(word) for word in words)
    falls = any(_FALL.fullmatch(word) for word in words)
    is_level = said.place > 0 and terms[said.place - 1].word in ("to", "from", "at")  # "rose to 5 below zero"
    if rises != falls:
        return Check.DIRECTION if rises == is_negative and not is_level else None
    if not is_negative or has_new_words:  # a new word may carry the sign, as "overdrawn" does
        return None
    return Check.SIGN_IN_DATA if any(mention.is_in_data for mention in mentions) else Check.SIGN


def _counted(quantity: Quantity, terms: Sequence[Term]) -> str | None:
    """Return the word that a bare number counts, or that a percentage is of."""
    following = [term for term in terms[quantity.place + 1 : quantity.place + 2 + _NEAR] if term.start >= quantity.end]
    if quantity.is_a(SHARE):
        return next((term.key for term in following if term.is_content), None)
    if following and not quantity.units and following[0].start == quantity.end + 1:
        return following[0].key
    return None


def _quantities_in(text: str, terms: Sequence[Term], language: Language) -> Iterator[Quantity]:
    for place, term in enumerate(terms):
        if term.number and term.number > 0:
            yield _quantity(text, place, term, language)


def _quantity(text: str, place: int, term: Term, language: Language) -> Quantity:
    names = unit_names(language)
    before = text[max(term.start - _LOOKED_BACK, 0) : term.start]
    start = term.start
    units: Units = frozenset()
    prefix = _CURRENCY_BEFORE.search(before, max(len(before) - 5, 0))
    if prefix:
        named = names.get(prefix["currency"].lower()) or names.get(prefix["currency"][-1]) or units
        units = frozenset(unit for unit in named if unit.kind == MONEY)
    if prefix and units:
        start -= len(prefix[0])
    sign, start = _sign(text, start, term.start)
    end = term.end
    if not units:
        gap = int(text[end : end + 1] in (" ", "\xa0", "\u202f", "-"))
        units, length = unit_at_start(text[end + gap : end + gap + _LOOKED_BACK], language)
        end += gap + length if units else 0
    key = _KEY.search(before)
    if key and not units:
        units = names.get(key[1].lower(), frozenset())
    is_in_data = bool(_IN_DATA.search(text[max(start - 4, 0) : start]))
    return Quantity(place, term, start, end, sign, units, is_in_data)


def _sign(text: str, start: int, digits_start: int) -> tuple[int, int]:
    """Return a number's sign, and where the number starts with it. A hyphen after a word or in a range is no minus."""
    if start < digits_start and text[digits_start - 1] in "−-":
        return -1, start
    mark = text[max(start - 1, 0) : start]
    before = text[max(start - 3, 0) : max(start - 1, 0)]
    is_free = re.search(r"(?<![\d%])[ \t]$|[(|=\[]$|[\"']:$|\D[\"']$", before) or (mark == "−" and not before.strip())
    if not (mark and mark in "+−-" and is_free):
        return 0, start
    return (1 if mark == "+" else -1), start - 1
