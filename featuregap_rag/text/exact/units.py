"""What units and currencies are called in a language, by ICU, and which quantities are equal, by Pint."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, NamedTuple

from icu4py.messageformat import MessageFormat

from ..language import UNKNOWN, Language

MONEY = "money"
SHARE = "share"
TIME = "time"
_UNITS = {
    "amount": "microgram milligram gram kilogram ounce pound milliliter centiliter liter gallon teaspoon tablespoon",
    "length": "millimeter centimeter meter kilometer inch foot yard mile",
    "speed": "kilometer-per-hour mile-per-hour",
    "temperature": "celsius fahrenheit",
    "data": "kilobyte megabyte gigabyte terabyte megabit gigabit",
    "power": "watt kilowatt megawatt",
    "energy": "kilojoule kilocalorie",
    TIME: "millisecond second minute hour day week month year",
    SHARE: "percent",
}
_CURRENCIES = "USD CAD AUD EUR GBP JPY CNY INR KRW RUB CHF SEK NOK DKK PLN BRL TRY MXN"
# What people write and ICU does not.
_ALSO = {"mcg": "microgram", "ug": "microgram", "lbs": "pound", "kph": "kilometer-per-hour", "per cent": "percent"}
_ALSO |= {"pct": "percent", "％": "percent", "percentage": "percent", "mbps": "megabit", "gbps": "gigabit"}
_ALSO |= {"hrs": "hour", "mins": "minute", "secs": "second"}
_ENGLISH_VARIANTS = ("en", "en_GB")
_LONGEST_NAME = 24
_ENDS_A_WORD = re.compile(r"(?![a-zà-öø-ÿа-я\d²³])|(?<![a-zà-öø-ÿа-я])")


class Unit(NamedTuple):
    kind: str  # units of one kind can be mistaken for one another
    name: str  # a currency goes by its sign, since "$" does not say whose dollar it is


Units = frozenset[Unit]  # all that a name may mean: "m" is a metre or a minute


def unit_at_start(text: str, language: Language) -> tuple[Units, int]:
    """Return what the longest name of a unit at the start of this text may mean, and its length."""
    names = unit_names(language)
    text = text[: _LONGEST_NAME + 1].lower()
    for length in range(min(len(text), _LONGEST_NAME), 0, -1):
        if text[:length] in names and _ENDS_A_WORD.match(text, length):
            return names[text[:length]], length
    return frozenset(), 0


@cache
def unit_names(language: Language) -> dict[str, Units]:
    """Return the units by their names in lower case, in English and in the languages of a question and its context."""
    units = {name: Unit(kind, name) for kind, names in _UNITS.items() for name in names.split()}
    found: dict[str, set[Unit]] = defaultdict(set)
    for name, unit_name in _ALSO.items():
        found[name].add(units[unit_name])
    for locale in {*_ENGLISH_VARIANTS, language.code, language.asked_in} - {UNKNOWN}:
        for unit_name, unit in units.items():
            for name in _names(f"unit/{unit_name}", locale):
                found[name].add(unit)
        for code in _CURRENCIES.split():
            for name in _currency_names(code, locale):
                found[name].add(Unit(MONEY, _sign_of(code)))
    return {name: frozenset(meanings) for name, meanings in found.items() if not language.is_stopword(name)}


def _currency_names(code: str, locale: str) -> frozenset[str]:
    names = _names(f"currency/{code} precision-integer", locale) | {code.lower()}
    if locale in _ENGLISH_VARIANTS:
        names |= {name.rpartition(" ")[2] for name in names}  # "dollars" for "US dollars"
    return names - {"try", "real", "won", "rub"}


def _sign_of(code: str) -> str:
    return _formatted(f"currency/{code} precision-integer unit-width-narrow", "en", 1)


@cache
def _names(skeleton: str, locale: str) -> frozenset[str]:
    names = set()
    for width in ("narrow", "short", "full-name"):
        for count in (1, 3, 5):  # which give its plurals
            names.add(_formatted(f"{skeleton} unit-width-{width}", locale, count).lower())
    return frozenset(names - {"", "#", "′", "″", "'", '"', "°"})


def _formatted(skeleton: str, locale: str, count: int) -> str:
    text = MessageFormat(f"{{count,number,::{skeleton}}}", locale).format({"count": count})
    return " ".join(re.sub(r"\d", " ", text).split()).rstrip(".")


@cache
def conversion(source: Unit, target: Unit) -> tuple[float, float] | None:
    """Return the factor and the offset that turn one unit into another, or None if they measure different things."""
    import pint

    quantity = _registry().Quantity
    try:
        zero, one = (quantity(value, _in_pint(source)).m_as(_in_pint(target)) for value in (0, 1))
    except pint.PintError:
        return None
    return one - zero, zero


def _in_pint(unit: Unit) -> str:
    return unit.name.replace("-", "_")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
