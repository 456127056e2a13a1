"""Which language a text is in, and that language's stems, stopwords and numerals."""

import threading
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

import Stemmer
from icu4py.messageformat import MessageFormat

#: Stored probes were fitted with this very list, which keeps negations and words such as "under" as content.
STOPWORDS = frozenset(
    """a about after all also am an and any are as at be been before being between both but by can could did do does
    during each for from had has have he her here him his how i if in into is it its many may me more most much my
    of on or our s she should so some such than that the their them then there these they this those through to
    was we were what when where which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
_NAMES = {
    "ar": "Arabic",
    "bg": "Bulgarian",
    "ca": "Catalan",
    "cs": "Czech",
    "da": "Danish",
    "de": "German",
    "el": "Greek",
    "en": "English",
    "es": "Spanish",
    "fa": "Persian",
    "fi": "Finnish",
    "fr": "French",
    "he": "Hebrew",
    "hi": "Hindi",
    "hu": "Hungarian",
    "id": "Indonesian",
    "it": "Italian",
    "ja": "Japanese",
    "ko": "Korean",
    "nl": "Dutch",
    "no": "Norwegian",
    "pl": "Polish",
    "pt": "Portuguese",
    "ro": "Romanian",
    "ru": "Russian",
    "sv": "Swedish",
    "th": "Thai",
    "tr": "Turkish",
    "uk": "Ukrainian",
    "vi": "Vietnamese",
    "zh": "Chinese",
}
# Close kin of the languages above, which would take short texts from them.
_LEFT_OUT = frozenset({"af", "an", "ary", "arz", "ext", "fy", "gl", "ms", "nn", "pcm", "wuu", "yue", "zxx"})
_LEAST_CONFIDENCE = 0.5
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
        """Return the languages of both. A text that is too short to tell takes the other's, or else English."""
        asked = _code_of(question[:_SAMPLE])
        shown = _code_of(context[:_SAMPLE])
        return cls(shown or asked or "en", asked or shown or "en")

    @property
    def name(self) -> str:
        return _NAMES.get(self.code, "this language")

    def stem(self, word: str) -> str:
        """Return what the forms of one word share. Numbers stay whole."""
        return word.casefold() if word[0].isdigit() else _stem(self.code, word.casefold())

    def is_stopword(self, word: str) -> bool:
        word = word.casefold()
        return word in _stopwords(self.code) or word in _stopwords(self.asked_in)

    def numeral(self, word: str) -> int | None:
        """Return the value of a number that is spelled as one word."""
        word = word.casefold()
        return _numerals(self.code).get(word, _numerals(self.asked_in).get(word))

    def month(self, word: str) -> int | None:
        """Return the number of the month that has this name or abbreviation."""
        word = word.casefold()
        return _months(self.code).get(word, _months(self.asked_in).get(word))

    @property
    def decimal_mark(self) -> str | None:
        """The point or the comma, or None for a language that is not known."""
        return _decimal_mark(self.code)


ENGLISH = Language()


@lru_cache(maxsize=64)
def _code_of(text: str) -> str | None:
    """Return the code of a text's language, or None if it has too few words to tell."""
    letters = [letter for letter in text if letter.isalpha()]
    if not letters:
        return None
    code, confidence = _identifier().classify(text)
    is_latin = 2 * sum(letter < "\u0250" for letter in letters) > len(letters)  # any other script says enough
    if is_latin and confidence < _LEAST_CONFIDENCE:
        return None
    return code if code in _NAMES else UNKNOWN


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if code not in _LEFT_OUT])
    return identifier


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
    stemmer = _stemmer(code)
    if not stemmer:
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
