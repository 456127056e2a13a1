"""Whether a label says right, wrong or declined."""

import csv
import re
from collections.abc import Mapping
from typing import Any

from featuregap_rag.errors import FeatureGapError

from .cells import text_of
from .records import Ambiguous

#: The keys of `columns` that take a label's words, and what each says of `correct`.
VERDICTS = {"right": True, "wrong": False, "declined": None}

_WORDS = {
    "right": "correct, right, pass, passed, good, ok, accurate, factual, thumbs up, ✓, ✔, ✅, 👍",
    "wrong": "incorrect, wrong, fail, failed, bad, inaccurate, not correct, hallucinated, hallucination, thumbs down, "
    "✗, ✘, ❌, 👎",
    "declined": "refusal, refused, declined, abstained, not attempted",
}
_CLEAR = {word: VERDICTS[verdict] for verdict, words in _WORDS.items() for word in words.split(", ")}
# Spreadsheets save TRUE and FALSE in their own language.
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui"], True)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "nein", "non"], False)


class Labels:
    """`chosen` gives the user's own words for a verdict, with commas between them."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._own: dict[str | bool, bool | None] = {}
        for verdict, words in chosen.items():
            lines = csv.reader(words.splitlines(), skipinitialspace=True)
            for word in (_word(cell) for line in lines for cell in line):
                if self._own.setdefault(_TRUTHS.get(word, word), VERDICTS[verdict]) is not VERDICTS[verdict]:
                    raise FeatureGapError(f"the label {word!r} is given two meanings")

    def correct(self, value: Any, true_means_right: bool) -> bool | None:
        """Return whether the label calls the answer right, or None for an answer that declined."""
        word = _word(value)
        key = _TRUTHS.get(word, word)
        if key in self._own:
            return self._own[key]
        bare = re.sub(r" (answer|response)$", "", word)
        if bare in _CLEAR:
            return _CLEAR[bare]
        if word not in _TRUTHS or (not key) in self._own:  # whoever maps 1 may not mean the usual by 0
            raise Ambiguous(
                f"holds {text_of(value)[:40]!r}, which is neither right nor wrong; "
                "use yes or no, or map it with --column right=WORD, wrong=WORD or declined=WORD"
            )
        if not true_means_right:
            raise Ambiguous(
                "could mark either right or wrong answers; if 1 or yes means right, add --column correct=NAME, "
                "and if wrong, --column wrong=1 --column right=0"
            )
        return _TRUTHS[word]


def _word(value: Any) -> str:
    word = " ".join(text_of(value).casefold().replace("_", " ").rstrip(".\ufe0f").split())
    return re.sub(r"(?<=[0-9])[.,]0+$", "", word)
