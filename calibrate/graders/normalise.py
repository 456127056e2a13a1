"""Brings the English spellings of a word, number or date to one form."""

import calendar
import re
import unicodedata

from featuregap_rag.text.language import ENGLISH, STOPWORDS
from featuregap_rag.text.words import WORD, words_of

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_MONTHS = {name[:3].casefold(): name.casefold() for name in calendar.month_name[1:]} | {"sept": "september"}
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b")
_NUMBER = re.compile(r"(?:(?<![\w-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_TOKEN = re.compile(rf"{_NUMBER.pattern}(?:st|nd|rd|th)?|[^\W_]+")
_CITATION = re.compile(r"\b(?:BIBREF|TABREF|FIGREF|SECREF|INLINEFORM)\d+")


def words(text: str) -> list[str]:
    """Return lower-case words without accents; numbers as digits, months in full."""
    text = unicodedata.normalize("NFKD", _CITATION.sub("", text)).casefold().replace("’", "'").replace("n't", " not")
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = _ISO_DATE.sub(lambda date: f"{date[3]} {calendar.month_name[int(date[2])].casefold()} {date[1]}", text)
    found: list[str | float] = []
    previous = 0  # the numeral before this word
    for word in words_of(text, _TOKEN):
        number = _NUMBER.match(word)
        numeral = _ORDINALS.index(word) + 1 if word in _ORDINALS else ENGLISH.numeral(word)
        if number:
            digits = number[0].replace(",", "")
            found.append(float(digits) if len(digits) < 15 else digits)
        elif numeral is None:
            found.append(_MONTHS.get(word, word))
        elif 20 <= previous < 100 and numeral < 10:
            found[-1] = float(found[-1]) + numeral
        elif numeral < 100:
            found.append(float(numeral))
        elif found and isinstance(found[-1], float):
            found[-1] *= numeral
        else:
            found.append(word)
        previous = numeral or 0
    return [f"{word:.14g}" if isinstance(word, float) else word for word in found]


def is_exact(key: str) -> bool:
    """Tell whether the key is a number or a month, which admit no near miss."""
    return key.lstrip("-")[:1].isdigit() or key in _MONTHS.values()


def keys(text: str) -> list[str]:
    """Return the stems of the words that carry meaning, in order."""
    kept = (word for word in words(text) if word not in STOPWORDS or word == "may")
    return [word if is_exact(word) else ENGLISH.stem(word) for word in kept]


def name_keys(text: str) -> set[str]:
    return set(keys(" ".join(word for word in WORD.findall(text) if word[0].isupper())))
