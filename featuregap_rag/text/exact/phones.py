"""Phone numbers that the evidence does not have."""

import re
from collections.abc import Iterator
from functools import cached_property

from .findings import Check, Mismatch

_DIGIT_GROUPS = re.compile(r"\+?\(?\d(?:[\d()]|[\s./‐‑–-]{1,3}(?=[\d(]))*+")
# With a country's code, with a trunk's zero, or as in North America. Other digits may be anything.
_DIALLED = re.compile(
    r"(?<![\w.,/#:+-])(?:\+[1-9]\d{0,2}(?:[ .-]?\(?\d{1,5}\)?){2,6}|\(?0[1-9]\d{0,3}\)?(?:[ /-]\d{2,8}){1,4}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4})(?![\w:]|[.,/-]\d)",
    re.ASCII,
)
_DATE = re.compile(r"\d\d[/-]\d\d[/-]\d{4}.*")
_LEAST_DIGITS = 9


class Phones:
    """The runs of digits in the evidence, however they are grouped."""

    def __init__(self, evidence: str) -> None:
        self._evidence = evidence

    def check(self, text: str) -> Iterator[Mismatch]:
        """Yield the text's phone numbers that the evidence lacks, in their national and their international form."""
        for phone in _DIALLED.finditer(text):
            if len(_digits(phone[0])) < _LEAST_DIGITS or _DATE.fullmatch(phone[0]):
                continue
            national = _national_number(phone[0])
            if national and national not in self._digits:
                yield Mismatch(Check.PHONE, phone.span())

    @cached_property
    def _digits(self) -> str:
        return " ".join(_digits(run) for run in _DIGIT_GROUPS.findall(self._evidence))


def _digits(text: str) -> str:
    return "".join(str(int(digit)) for digit in text if digit.isdecimal())


def _national_number(written: str) -> str | None:
    """Return the digits without the country's code and the trunk's prefix, or None if no country has such a number."""
    import phonenumbers

    if written.lstrip("(").startswith("0"):
        return _digits(written)[1:]
    try:
        number = phonenumbers.parse(written, "US")
    except phonenumbers.NumberParseException:
        return None
    return str(number.national_number) if phonenumbers.is_possible_number(number) else None
