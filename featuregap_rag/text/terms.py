"""Words as the claim reader compares them: numbers whole, Chinese by the character, the rest by their stems."""

import re
from dataclasses import dataclass

from .words import HAN, STOPWORDS, stem

_TERM = re.compile(rf"\d+(?:[.,]\d+)*|[{HAN}]|[^\W\d_{HAN}]+(?:['’]t\b)?")
_THOUSANDS = re.compile(r"\d{1,3}(?:[.,]\d{3})+")
_NEGATION = re.compile(
    r"no|not|never|none|nor|neither|cannot|without|false|\w+['’]t|nein|nicht|kein\w*|nie|ohne|nunca|sin|ning[uú]n\w*"
    r"|non|pas|jamais|sans|aucune?|нет?|нельзя|без|[不否没无未]"
)
_YES = re.compile(r"yes|true|ja|sí|oui|да")
NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen""".split()  # noqa: SIM905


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


def terms_of(text: str) -> list[Term]:
    return [_term(match) for match in _TERM.finditer(text)]


def _term(match: re.Match[str]) -> Term:
    word = match[0].casefold()
    number, negates = _number(word), bool(_NEGATION.fullmatch(word))
    key = stem(word) if number is None else f"{number:.12g}"
    is_content = not negates and word not in STOPWORDS
    return Term(
        *match.span(), word, key, number, match[0][0].isupper(), is_content, negates, bool(_YES.fullmatch(word))
    )


def _number(word: str) -> float | None:
    """Either mark may part thousands or decimals, as languages differ."""
    if not word[0].isdecimal():
        return NUMBER_WORDS.index(word) if word in NUMBER_WORDS else None
    if _THOUSANDS.fullmatch(word) and word[0] != "0":
        return float(re.sub(r"[.,]", "", word)[:15])
    *whole, fraction = re.split(r"[.,]", word)
    return float(f"{''.join(whole)[:15]}.{fraction}" if whole else fraction[:15])
