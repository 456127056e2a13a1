"""Grades by the words that a reference adds to the question. Needs no model."""

from collections.abc import Sequence
from itertools import pairwise

from featuregap_rag.text.language import Language

from . import other_languages
from .base import Grader, Verdict
from .normalise import is_exact, keys, name_keys, words
from .polarity import contradicts, says_yes

_SHORT_REFERENCE = 3  # key words
_OPTION_WORDS = 3


class MatchGrader(Grader):
    name = "match"
    is_costly = False

    def compare(self, question: str, answer: str, references: Sequence[str]) -> Verdict:
        language = Language.of(question, f"{question} {answer}")
        if language.code != "en":
            return Verdict.of(any(other_languages.matches(question, answer, text, language) for text in references))
        return Verdict.of(any(_matches(question, answer, reference) for reference in references))


def _matches(question: str, answer: str, reference: str) -> bool:
    expected = words(reference)
    if expected == words(answer):
        return True
    if expected in (["yes"], ["no"], ["true"], ["false"]):
        return says_yes(question, answer) == (expected[0] in ("yes", "true"))
    asked = set(keys(question))
    given = keys(answer)
    wanted = keys(reference)
    if not wanted:
        return bool(expected) and f" {' '.join(expected)} " in f" {' '.join(words(answer))} "
    new = set(wanted) - asked
    if contradicts(question, answer, reference, new or set(wanted)):
        return False
    is_fuller_option = wanted[0] in asked and wanted[-1] in asked and not {"or", "and"}.isdisjoint(words(question))
    if not new or (len(new) == 1 and is_fuller_option and not any(map(is_exact, new))):
        return _picks(question, given, [word for word in wanted if word in asked])
    if len(new) > _SHORT_REFERENCE:
        return _covers_long(set(given) - asked, new)
    missing = new - set(given)
    if any(map(is_exact, missing)) or 2 * len(missing) > len(new):
        return False
    if _offers_another_number(answer, reference, asked):
        return False
    other_names = name_keys(answer) - asked - new
    # Half a name will do ("Coolidge"), unless it is half of another name ("Calvin Coolidge").
    is_other_name = any(set(pair) & new and set(pair) & other_names for pair in pairwise(given))
    return not (missing & name_keys(reference) and is_other_name)


def _offers_another_number(answer: str, reference: str, asked: set[str]) -> bool:
    """As in "1998 or 2001", which would be right for either."""
    said = words(answer)
    wanted = set(words(reference))
    choices = ({first, second} for first, joint, second in zip(said, said[1:], said[2:], strict=False) if joint == "or")
    return any(all(map(is_exact, pair)) and pair & wanted and pair - wanted - asked for pair in choices)


def _picks(question: str, given: list[str], wanted: list[str]) -> bool:
    """The question holds its own reference ("A or B?"), so the answer must name it before the other option."""
    said = words(question)
    joint = next((word for word in ("or", "and") if word in said), None)
    rivals: set[str] = set()
    if joint:
        at = len(said) - 1 - said[::-1].index(joint)
        before = keys(" ".join(said[:at]))[::-1]
        after = keys(" ".join(said[at + 1 :]))
        is_before = bool(before) and before[0] in wanted and not set(wanted) <= set(after)
        other = (after if is_before else before)[: min(_OPTION_WORDS, len(wanted))]
        rivals = set(other) - set(wanted)
        wanted = [word for word in wanted if word not in other] or wanted
    first = next((word for word in given if word in rivals or word in wanted), None)
    return first in wanted and 2 * len(set(wanted) & set(given)) >= len(set(wanted))


def _covers_long(given: set[str], wanted: set[str]) -> bool:
    """A long reference is met by half of its words, or by an answer that consists mostly of them."""
    found = given & wanted
    if any(map(is_exact, wanted)) and any(map(is_exact, given)) and not any(map(is_exact, found)):
        return False
    return 2 * len(found) >= len(wanted) or (len(found) > _SHORT_REFERENCE and 2 * len(found) >= len(given))
