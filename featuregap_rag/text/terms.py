"""Words as the claim reader compares them: numbers by their value, the rest by their stems."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from .language import Language
from .words import SEGMENTED, Span, word_spans

_HAN_NUMBER = r"\d{1,9}(?:\.\d{1,9})?[百千万亿]+|[零〇一二两三四五六七八九十百千万亿]{2,15}|[二两三四五六七八九十]"
_TERM = re.compile(
    rf"{_HAN_NUMBER}|"
    rf"\d{{1,3}}(?:[ \xa0\u202f]\d{{3}}){{1,9}}(?:,\d+)?(?![\d.,]?\d)|\d+(?:[.,]\d+)*"
    rf"|(?P<run>(?:(?!{_HAN_NUMBER})[{SEGMENTED}]){{1,500}})|[^\W\d_{SEGMENTED}]+(?:['’]t\b)?"
)
_DIGITS = re.compile(r"\d+")
_SEVERAL_NUMBERS = re.compile(r"\d\d?\.\d\d?\.\d{4}|\d\d?(?:,\d\d?){2,}")  # a date with points, or a list
_GROUPED = re.compile(r"(?P<whole>(?!0)\d{1,3}(?P<mark>[.,])(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](\d+))?")
_MOST_DIGITS = 15  # that a float holds
_SHORT_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}  # which touch their number
_ABBREVIATED_SCALES = {"mn": 1e6, "mio": 1e6, "млн": 1e6, "bn": 1e9, "mrd": 1e9, "млрд": 1e9, "тыс": 1e3}
_ISO_MONTH = re.compile(r"(?<!\d)\d{4}-(0[1-9]|1[0-2])-[0-3]\d(?!\d)")
_TIME = re.compile(
    r"(?<![\d:.,])(?P<hour>[012]?\d)(?:[:.](?P<minutes>[0-5]\d))?(?::[0-5]\d)?(?:\s?(?P<half>[ap])\.?m\b)?",
    re.IGNORECASE,
)
# No library knows which words deny: lists of stopwords throw them in with the articles.
_NEGATION = re.compile(
    r"no|not|never|none|nor|neither|cannot|without|false|\w+['’]t|nein|nicht|kein\w*|nie|ohne|nunca|sin|ning[uú]n\w*"
    r"|non|pas|jamais|sans|aucune?|нет?|нельзя|без|并?[不否没无未]\w?"
)
_YES = re.compile(r"yes|true|ja|sí|oui|да|是的")


@dataclass(frozen=True, slots=True)
class Term:
    """One word or number of a text."""

    start: int
    end: int
    word: str  # in lower case
    key: str  # the same for the forms of one word or number
    number: float | None  # NaN for digits that are no quantity, such as the version 1.2.3
    is_capital: bool
    is_content: bool
    is_negation: bool
    is_yes: bool
    step: float = 0.0  # what a number may have been rounded to: 0.1 for 2.6, and 100,000 for 2.6M
    meaning: str | None = None  # the same for "2 PM" and "14:00", and for "March" and the month of 2027-03-09


def terms_of(text: str, language: Language, decimal_mark: str | None = None) -> list[Term]:
    """Return the words and numbers of a text. Its `decimal_mark` is that of the language, unless it is given."""
    decimal_mark = decimal_mark or language.decimal_mark
    terms: list[Term] = []
    for start, end in _term_spans(text):
        term = _term(text[start:end], start, language, decimal_mark)
        joined = None
        if terms and terms[-1].number:
            joined = _joined(terms[-1], term, text)
        if joined:
            terms[-1] = joined
        else:
            terms.append(term)
    return _with_meanings(terms, text)


def _term_spans(text: str) -> Iterator[Span]:
    for start, end in word_spans(text, _TERM):
        if _SEVERAL_NUMBERS.fullmatch(text, start, end):
            yield from (digits.span() for digits in _DIGITS.finditer(text, start, end))
        else:
            yield start, end


def _term(text: str, start: int, language: Language, decimal_mark: str | None) -> Term:
    word = text.casefold()
    number, step = _number(word, language, decimal_mark)
    if number is None:
        key = language.stem(word)
    elif math.isnan(number):
        key = word
    else:
        key = _number_key(number)
    negates = bool(_NEGATION.fullmatch(word))
    affirms = bool(_YES.fullmatch(word))
    is_capital = text[0].isupper()
    is_content = not negates and (affirms or not language.is_stopword(word))
    month = language.month(word)
    is_month = month and (is_capital or len(word) > 3)  # "may" and "mar" are other words
    meaning = f"month {month}" if is_month else None
    return Term(start, start + len(text), word, key, number, is_capital, is_content, negates, affirms, step, meaning)


def _number_key(number: float) -> str:
    return f"{number:.15g}"


def _number(word: str, language: Language, decimal_mark: str | None) -> tuple[float | None, float]:
    """Return a word's value, or None, and the step that it may have been rounded to."""
    if not word.isascii() and re.fullmatch(_HAN_NUMBER, word):
        from cn2an import cn2an

        with suppress(ValueError):
            return float(cn2an(word, "smart")), 0.0
        return None, 0.0
    if word[0].isdecimal():
        return read_digits(word, decimal_mark)
    return language.numeral(word), 0.0


def read_digits(written: str, decimal_mark: str | None) -> tuple[float, float]:
    """Return the value of a number in digits, and the step that it may have been rounded to.

    The decimal mark decides only what could be read both ways, such as 1.250. A version such as 1.2.3 is NaN.
    """
    digits = "".join(written.split())
    if len(digits) > 2 * _MOST_DIGITS:
        return math.nan, 0.0
    parts = re.split(r"[.,]", digits)
    grouped = _GROUPED.fullmatch(digits)
    if grouped and (len(parts) > 2 or grouped["mark"] != decimal_mark):
        whole = grouped["whole"].replace(grouped["mark"], "")
        fraction = grouped[3] or ""
    elif len(parts) <= 2:
        whole = parts[0]
        fraction = "".join(parts[1:])
    else:
        return math.nan, 0.0
    if len(whole) > _MOST_DIGITS:
        return math.nan, 0.0
    value = float(f"{whole}.{fraction}")
    if fraction:
        return value, 10.0 ** -len(fraction)
    if len(written) > 4:  # 1,200 may be rounded, and the year 1200 is not
        return value, 10.0 ** (len(whole) - len(whole.rstrip("0")))
    return value, 1.0


def _joined(first: Term, second: Term, text: str) -> Term | None:
    """Return "2.6 million", "2.6M" or "forty-two" as one term, and None for words that merely follow one another."""
    gap = text[first.end : second.start]
    if gap not in ("", " ", "-") or second.word[0].isdecimal() or not first.number or math.isnan(first.number):
        return None
    factor = second.number or _abbreviated_scale(first, second, text)
    if not factor:
        return None
    in_digits = first.word[-1].isdecimal()
    is_scale = factor >= 100 and math.log10(factor).is_integer()
    has_room = first.number >= 20 and first.number % 10 ** (int(math.log10(factor)) + 1) == 0
    if is_scale and (in_digits or first.number < factor):
        number = first.number * factor
        step = first.step * factor
    elif has_room and not in_digits:
        number = first.number + factor
        step = 0.0
    else:
        return None
    word = text[first.start : second.end].casefold()
    return replace(first, end=second.end, word=word, key=_number_key(number), number=number, step=step)


def _abbreviated_scale(number: Term, suffix: Term, text: str) -> float | None:
    if not number.word[-1].isdecimal() or text[suffix.end : suffix.end + 1].isdecimal():
        return None
    if suffix.word in _ABBREVIATED_SCALES:
        return _ABBREVIATED_SCALES[suffix.word]
    before = text[number.start - 1 : number.start]
    if number.end != suffix.start or before.isalpha():
        return None
    letter = text[suffix.start : suffix.end]
    if before in ("$", "€", "£"):
        letter = letter.upper()  # $5m is money, and 5m is a length
    return _SHORT_SCALES.get(letter)


def _with_meanings(terms: list[Term], text: str) -> list[Term]:
    starts = [term.start for term in terms]
    for (start, end), meaning in _meanings(text):
        for index in range(bisect_left(starts, start), bisect_left(starts, end)):
            terms[index] = replace(terms[index], meaning=meaning)
    return terms


def _meanings(text: str) -> Iterator[tuple[Span, str]]:
    """Yield the parts of dates and times that can be written in another way, each with what it means."""
    for date in _ISO_MONTH.finditer(text):
        yield date.span(1), f"month {int(date[1])}"
    for time in _TIME.finditer(text):
        if not (time["half"] or ":" in time[0]):
            continue
        hour = int(time["hour"])
        if time["half"]:
            hour = hour % 12 + 12 * (time["half"].lower() == "p")
        meaning = f"hour {hour}"
        yield time.span("hour"), meaning
        if time["minutes"] == "00":
            yield time.span("minutes"), meaning
        if time["half"]:
            yield (time.start("half"), time.end()), meaning


def rounds_to(exact: float, rounded: float, step: float) -> bool:
    """Tell whether `rounded` is `exact` to the nearest `step`. One figure is too few: 3 does not stand for 2.8."""
    return rounded >= 10 * step and abs(exact - rounded) <= step * 0.5000001
