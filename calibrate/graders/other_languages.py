"""The word match in languages other than English, without its rules for options, dates and names."""

import re

from featuregap_rag.text.language import Language
from featuregap_rag.text.terms import Term, terms_of
from featuregap_rag.text.words import HAN


def matches(question: str, answer: str, reference: str, language: Language) -> bool:
    """Every number of the reference, and half of the other words that it adds to the question."""
    asked, given, expected = (terms_of(text, language) for text in (question, answer, reference))
    if len(expected) == 1 and (expected[0].is_yes or expected[0].is_negation):
        return bool(given) and _denies(given[:1] if given[0].is_yes else given) == expected[0].is_negation
    if _denies(given) != _denies(expected) and not _denies(asked):
        return False
    wanted = _keys(expected) - _keys(asked) or _keys(expected) or {term.key for term in expected}
    missing = wanted - _keys(given) - {term.key for term in given}
    return bool(wanted) and not any(key[0].isdigit() for key in missing) and 2 * len(missing) <= len(wanted)


def _denies(terms: list[Term]) -> bool:
    return any(term.is_negation for term in terms)


def _keys(terms: list[Term]) -> set[str]:
    """Chinese goes by the character, since a name is cut into other words in each sentence."""
    keys = (term.key for term in terms if term.is_content)
    return {part for key in keys for part in (key if re.match(f"[{HAN}]", key) else [key])}
