"""Brings the English spellings of a word, number or date to one form."""

import calendar
import re
import unicodedata

from featuregap_rag.text.language import ENGLISH, STOPWORDS

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_MONTHS = {name[:3].casefold(): name.casefold() for name in calendar.month_name[1:]} | {"sept": "september"}
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b")
_TOKEN = re.compile(r"(?P<number>(?:(?<![\w-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)(?:st|nd|rd|th)?|[^\W_]+")
_CITATION = re.compile(r"\b(?:BIBREF|TABREF|FIGREF|SECREF|INLINEFORM)\d+")


def words(text: str) -> list[str]:
    """Lower-case words without accents; numbers as digits, months in full."""
    text = unicodedata.normalize("NFKD", _CITATION.sub("", text)).casefold().replace("’", "'").replace("n't", " not")
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = _ISO_DATE.sub(lambda date: f"{date[3]} {calendar.month_name[int(date[2])].casefold()} {date[1]}", text)
    found: list[str | float] = []
    previous = 0  # the numeral before this word
    for match in _TOKEN.finditer(text):
        word = match[0]
        numeral = _ORDINALS.index(word) + 1 if word in _ORDINALS else ENGLISH.numeral(word)
        if match["number"]:
            digits = match["number"].replace(",", "")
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
    """Numbers and months admit no near miss."""
    return key.lstrip("-")[:1].isdigit() or key in _MONTHS.values()


def keys(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order."""
    kept = (word for word in words(text) if word not in STOPWORDS or word == "may")
    return [word if is_exact(word) else ENGLISH.stem(word) for word in kept]


def name_keys(text: str) -> set[str]:
    return set(keys(" ".join(word for word in re.findall(r"\w+", text) if word[0].isupper())))
