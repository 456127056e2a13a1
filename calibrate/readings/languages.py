"""Which languages a checker reads: those in which it doubts a wrong answer more than its right twin."""

from scipy.stats import binomtest

from ..data.practice.held_out import held_out_pairs
from .extraction import extract
from .framing import Framing
from .reader import Reader

_LEAST_DOCUMENTS = 3  # in a language, to say whether it is read
_MOST_PAIRS = 60
_SIGNIFICANCE = 0.05
_NEAR_CHANCE = 0.55  # of pairs in the right order


def checked_languages(reader: Reader, framing: Framing, share: float) -> dict[str, bool]:
    """Return whether the framing's checker reads each language. One whose result is unclear is left out."""
    checker = framing.checker
    assert checker is not None
    pairs = {}
    for code, of_language in held_out_pairs(share).items():
        documents = {right.group for right, _ in of_language}
        if len(documents) >= _LEAST_DOCUMENTS:
            pairs[code] = of_language[:_MOST_PAIRS]
    rows = [row for of_language in pairs.values() for pair in of_language for row in pair]
    results = iter(extract(reader, [framing.task(row, ()) for row in rows], "Trying languages"))

    languages = {}
    for code, of_language in pairs.items():
        in_order = 0
        for _ in of_language:
            right = next(results).reading
            wrong = next(results).reading
            in_order += bool(wrong) and (not right or checker(wrong).wrong > checker(right).wrong)
        if binomtest(in_order, len(of_language), alternative="greater").pvalue < _SIGNIFICANCE:
            languages[code] = True
        elif in_order / len(of_language) < _NEAR_CHANCE:
            languages[code] = False
    if not any(languages.values()):  # too little training says nothing about any one language
        return {"en": True}
    return languages
