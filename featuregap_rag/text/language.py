"""Which language a text is in, and that language's stems, stopwords and numerals."""

import re
import threading
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache

import Stemmer
from icu4py.messageformat import MessageFormat

#: Stored probes were fitted with this very list, which keeps negations and words such as "under" as content.
STOPWORDS = frozenset(
    """a about after all also am an and any are as at be been before being between both but by can could did do does
    during each for from had has have he her here him his how i if in into is it its many may me more most much my
    of on or our s she should so some such than that the their them then there these they this those through to
    was we were what when where which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
# Each with its name, and the script that it is written in. The first of a script stands for a text too short to tell.
_LANGUAGES = {
    "en": ("English", "LATIN"),
    "de": ("German", "LATIN"),
    "es": ("Spanish", "LATIN"),
    "fr": ("French", "LATIN"),
    "it": ("Italian", "LATIN"),
    "pt": ("Portuguese", "LATIN"),
    "nl": ("Dutch", "LATIN"),
    "sv": ("Swedish", "LATIN"),
    "da": ("Danish", "LATIN"),
    "tr": ("Turkish", "LATIN"),
    "ru": ("Russian", "CYRILLIC"),
    "zh": ("Chinese", "CJK"),
    "ja": ("Japanese", "HIRAGANA"),
    "ko": ("Korean", "HANGUL"),
    "ar": ("Arabic", "ARABIC"),
    "hi": ("Hindi", "DEVANAGARI"),
    "el": ("Greek", "GREEK"),
}
UNKNOWN = "und"
_SAMPLE = 2000  # characters that a text's language is told from
_SCALES = (10**2, 10**3, 10**4, 10**6, 10**8, 10**9)
_stemming = threading.Lock()  # a stemmer keeps its work in itself


@dataclass(frozen=True)
class Language:
    """The words of a context and of the question on it, which may be asked in another language."""

    code: str = "en"
    asked_in: str = "en"

    @classmethod
    def of(cls, question: str, context: str = "") -> "Language":
        asked = _code_of(question[:_SAMPLE])
        shown = _code_of(context[:_SAMPLE])
        return cls(shown or asked or "en", asked or shown or "en")

    @property
    def name(self) -> str:
        return _LANGUAGES[self.code][0] if self.code in _LANGUAGES else "this language"

    def stem(self, word: str) -> str:
        """The same for the forms of one word. Numbers stay whole."""
        return word.casefold() if word[0].isdigit() else _stem(self.code, word.casefold())

    def is_stopword(self, word: str) -> bool:
        word = word.casefold()
        return word in _stopwords(self.code) or word in _stopwords(self.asked_in)

    def numeral(self, word: str) -> int | None:
        """The value of a number that is spelled as one word."""
        word = word.casefold()
        return _numerals(self.code).get(word, _numerals(self.asked_in).get(word))

    def month(self, word: str) -> int | None:
        """The number of the month that has this name or abbreviation."""
        word = word.casefold()
        return _months(self.code).get(word, _months(self.asked_in).get(word))

    @property
    def decimal_mark(self) -> str | None:
        """The point or the comma, or None for a language that is not known."""
        return _decimal_mark(self.code)


ENGLISH = Language()


@lru_cache(maxsize=64)
def _code_of(text: str) -> str | None:
    """By its script, and then by its stopwords. None if it has too few words to tell."""
    scripts = Counter[str]()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        script = unicodedata.name(letter, "").partition(" ")[0].replace("KATAKANA", "HIRAGANA")
        scripts[script] += count * {"CJK": 3, "HIRAGANA": 12, "LATIN": 1}.get(script, 2)  # Latin names occur in any
    if not scripts:
        return None
    codes = [code for code, (_, script) in _LANGUAGES.items() if script == scripts.most_common(1)[0][0]]
    if len(codes) < 2:
        return codes[0] if codes else UNKNOWN
    words = re.findall(r"[^\W\d_]{2,}", text.casefold())
    hits = {code: sum(word in _stopwords(code) for word in words) for code in codes}
    best = max(hits, key=lambda code: hits[code])
    if hits[best] >= max(len(words) / 12, 1 if best == "en" or not text.isascii() else 2):
        return best
    return UNKNOWN if len(words) > 30 and sum(not word.isascii() for word in words) > len(words) / 8 else None


@cache
def _stopwords(code: str) -> frozenset[str]:
    if code == "en":
        return STOPWORDS
    from bm25s import stopwords

    listed = getattr(stopwords, f"STOPWORDS_{Language(code).name.upper()}", ())
    return frozenset(word.casefold() for word in listed if word not in _numerals(code))


@cache
def _stemmer(code: str) -> Stemmer.Stemmer | None:
    name = Language(code).name.casefold()
    return Stemmer.Stemmer(name) if name in Stemmer.algorithms() else None


@lru_cache(maxsize=2**16)
def _stem(code: str, word: str) -> str:
    if not (stemmer := _stemmer(code)):
        return word
    with _stemming:
        return stemmer.stemWord(word)


@cache
def _numerals(code: str) -> dict[str, int]:
    if code == UNKNOWN:
        return {}
    spellout = MessageFormat("{n, spellout}", code)

    def spelled(number: int) -> str:
        return spellout.format({"n": number}).replace("\xad", "").casefold()

    numerals = {spelled(number): number for number in (*range(100), *range(100, 1000, 100))}
    for scale in _SCALES:
        for times in (1, 2, 5):  # which give its plurals
            word = spelled(times * scale).rpartition(" ")[2].removeprefix(spelled(times))
            numerals.setdefault(word, scale)
    numerals.pop("", None)
    return numerals


@cache
def _months(code: str) -> dict[str, int]:
    if code == UNKNOWN:
        return {}
    months = {}
    for pattern in ("MMMM", "LLLL", "MMM"):  # in a date, alone, and shortened
        name = MessageFormat(f"{{day,date,{pattern}}}", code)
        for month in range(1, 13):
            months[name.format({"day": datetime(2001, month, 15)}).casefold().rstrip(".")] = month
    return months


@cache
def _decimal_mark(code: str) -> str | None:
    if code == UNKNOWN:
        return None
    return "," if "," in MessageFormat("{n, number}", code).format({"n": 1.5}) else "."
