"""Whether an answer affirms or denies: what word overlap cannot see."""

import re

from .normalise import is_exact, keys, words

_NEGATIONS = {"no", "not", "never", "neither", "nor", "none", "cannot", "false", "incorrect"}
_AFFIRMATIONS = {"yes", "true", "correct", "indeed", "sure", "absolutely", "certainly", "course"}
_CONTRASTS = {"while", "whereas", "different", "differ", "only", "unlike"}
_CLAUSE_END = re.compile(r"[,;:.](?!\d)|[()\"“”]|\b(?:but|and|which|who|because|so|when|until|although|as|if)\b")
# These negate nothing that follows them, and a capital within a sentence is a title's.
_NO_DENIAL = re.compile(
    r"(?i:\b(?:not only|not until|no (?:more|less|fewer|later|earlier) than|no\. ?(?=\d)))|(?<=\w )N\w+"
)


def says_yes(question: str, answer: str) -> bool | None:
    """None if the answer is about something else."""
    said = words(answer)
    asked = set(keys(question))
    given = set(keys(answer))
    if said[:1] == ["no"] or _AFFIRMATIONS.intersection(said[:2]):
        return _NEGATIONS.isdisjoint(said[:2])
    new = given - asked - set(keys(" ".join(_NEGATIONS | _AFFIRMATIONS)))
    if not said or (new and 2 * len(asked & given) <= min(len(asked), len(given))):
        return None
    gives_another_number = any(map(is_exact, new)) and any(map(is_exact, asked - given))
    contrasts = _CONTRASTS.intersection(said).difference(words(question))
    return not (_denies(question, answer) or gives_another_number or contrasts)


def contradicts(question: str, answer: str, reference: str, wanted: set[str]) -> bool:
    """The answer has the reference's words, but only under a negation that the reference lacks, or the reverse."""
    negated = [is_negated for clause in _CLAUSE_END.split(answer) for is_negated in _mentions(question, clause, wanted)]
    if _denies("", reference):
        return len(wanted) <= 2 and not _denies("", answer)
    return bool(negated) and all(negated)


def _mentions(question: str, clause: str, wanted: set[str]) -> list[bool]:
    """For each of the clause's wanted words, whether a negation comes before it, or ends the clause."""
    said = words(_NO_DENIAL.sub("", clause))
    first = next((at for at, word in enumerate(said) if _denies(question, word)), len(said))
    if said[first:] in (["not"], ["incorrect"], ["false"], ["not", "correct"], ["not", "right"]):
        first = 0
    return [at >= first for at, word in enumerate(said) if wanted.intersection(keys(word))]


def _denies(question: str, text: str) -> bool:
    """A question's own negation may be repeated."""
    return not _NEGATIONS.isdisjoint(words(_NO_DENIAL.sub("", text))) and _NEGATIONS.isdisjoint(words(question))
