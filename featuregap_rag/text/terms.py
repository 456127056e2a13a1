"""Words as the claim reader compares them: numbers by their value, the rest by their stems."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from .language import Language
from .words import SEGMENTED, word_spans

_HAN_NUMBER = r"\d{1,9}(?:\.\d{1,9})?[百千万亿]+|[零〇一二两三四五六七八九十百千万亿]{2,15}|[二两三四五六七八九十]"
_TERM = re.compile(
    rf"{_HAN_NUMBER}|"
    rf"\d{{1,3}}(?:[ \xa0\u202f]\d{{3}})+(?:,\d+)?(?![\d.,]?\d)|\d+(?:[.,]\d+)*"
    rf"|(?P<run>(?:(?!{_HAN_NUMBER})[{SEGMENTED}]){{1,500}})|[^\W\d_{SEGMENTED}]+(?:['’]t\b)?"
)
_THOUSANDS = re.compile(r"\d{1,3}(?:[.,]\d{3})+")
# No library knows which words deny: lists of stopwords throw them in with the articles.
_NEGATION = re.compile(
    r"no|not|never|none|nor|neither|cannot|without|false|\w+['’]t|nein|nicht|kein\w*|nie|ohne|nunca|sin|ning[uú]n\w*"
    r"|non|pas|jamais|sans|aucune?|нет?|нельзя|без|并?[不否没无未]\w?"
)
_YES = re.compile(r"yes|true|ja|sí|oui|да|是的")


@dataclass(frozen=True, slots=True)
class Term:
    start: int
    end: int
    word: str  # in lower case
    key: str  # the same for the forms of one word or number
    number: float | None
    is_capital: bool
    is_content: bool
    is_negation: bool
    is_yes: bool


def terms_of(text: str, language: Language) -> list[Term]:
    terms: list[Term] = []
    for start, end in word_spans(text, _TERM):
        term = _term(text[start:end], start, language)
        goes_on = terms and text[terms[-1].end : start] in ("", " ", "-") and not term.word[0].isdecimal()
        if goes_on and (number := _joined(terms[-1], term.number)) is not None:
            word = text[terms[-1].start : end].casefold()
            terms[-1] = replace(terms[-1], end=end, word=word, key=f"{number:.12g}", number=number)
        else:
            terms.append(term)
    return terms


def _term(text: str, start: int, language: Language) -> Term:
    word = text.casefold()
    number = _number(word, language)
    negates, affirms = bool(_NEGATION.fullmatch(word)), bool(_YES.fullmatch(word))
    key = language.stem(word) if number is None else f"{number:.12g}"
    is_content = not negates and (affirms or not language.is_stopword(word))
    return Term(start, start + len(text), word, key, number, text[0].isupper(), is_content, negates, affirms)


def _number(word: str, language: Language) -> float | None:
    """Either mark may part thousands or decimals, as languages differ."""
    if not word.isascii() and re.fullmatch(_HAN_NUMBER, word):
        from cn2an import cn2an

        with suppress(ValueError):
            return float(cn2an(word, "smart"))
        return None
    if not word[0].isdecimal():
        return language.numeral(word)
    word = "".join(word.split())
    if _THOUSANDS.fullmatch(word) and word[0] != "0":
        return float(re.sub(r"[.,]", "", word)[:15])
    *whole, fraction = re.split(r"[.,]", word)
    return float(f"{''.join(whole)[:15]}.{fraction}" if whole else fraction[:15])


def _joined(before: Term, then: float | None) -> float | None:
    """As in "2 million" and "forty-two"; None for two numbers that merely follow one another."""
    if not ((first := before.number) and then):
        return None
    if then >= 100 and math.log10(then).is_integer() and first < then:
        return first * then
    has_room = first >= 20 and first % 10 ** (int(math.log10(then)) + 1) == 0
    return first + then if has_room and not before.word[-1].isdecimal() else None
