"""The word match in languages other than English, without its rules for options and dates."""

import re
from collections.abc import Iterator
from itertools import pairwise

from featuregap_rag.text.language import Language
from featuregap_rag.text.terms import Term, terms_of
from featuregap_rag.text.words import HAN

_SHORT_REFERENCE = 4  # key words
_SHORT_OPENING = 3  # words of a first clause that can only be a yes or a no, such as "Leider nicht"
_CHINESE = re.compile(f"[{HAN}]+")
_CLAUSE_END = re.compile(r"[,;:.!?()\n，；：。！？（）]")
# Chinese says yes or no by repeating the question's verb.
_CHINESE_YES_OR_NO = re.compile("[不没]?(?:是|有|能|可以|会|要|需要|在|对|行)[的。]*")


def matches(question: str, answer: str, reference: str, language: Language) -> bool:
    """Return whether the answer has the reference's numbers and half of its other new words, and reverses none."""
    asked = terms_of(question, language)
    given = terms_of(answer, language)
    expected = terms_of(reference, language)
    if not (given and expected):
        return False
    clauses = list(_clauses(given, answer))
    is_yes_or_no = len(expected) == 1 and (expected[0].is_yes or expected[0].is_negation)
    if is_yes_or_no or _CHINESE_YES_OR_NO.fullmatch(reference):
        return _says_no(clauses[0]) == _denies(expected) and _is_to_the_point(clauses[0], given, asked)

    wanted = _keys(expected) - _keys(asked) or _keys(expected) or {term.key for term in expected}
    missing = wanted - _keys(given) - {term.key for term in given}
    if any(key[0].isdigit() for key in missing) or 2 * len(missing) > len(wanted):
        return False
    if not _denies(asked) and _contradicts(clauses, expected, wanted):
        return False
    return not _names_another(clauses, expected, asked)


def _clauses(terms: list[Term], text: str) -> Iterator[list[Term]]:
    """Yield the terms of each clause."""
    clause = terms[:1]
    for previous, term in pairwise(terms):
        if _CLAUSE_END.search(text, previous.end, term.start):
            yield clause
            clause = []
        clause.append(term)
    yield clause


def _denies(terms: list[Term]) -> bool:
    return any(term.is_negation for term in terms)


def _says_no(clause: list[Term]) -> bool:
    return not clause[0].is_yes and _denies(clause)


def _is_to_the_point(opening: list[Term], given: list[Term], asked: list[Term]) -> bool:
    """Return whether the answer opens with a yes or a no, or takes up a word of the question."""
    if opening[0].is_yes or opening[0].is_negation or len(opening) <= _SHORT_OPENING:
        return True
    return not _keys(given).isdisjoint(_keys(asked))


def _contradicts(clauses: list[list[Term]], expected: list[Term], wanted: set[str]) -> bool:
    """Return whether the wanted words stand only under a negation that the reference lacks, or the reverse."""
    if _denies(expected):
        return not any(map(_denies, clauses))
    mentions = [clause for clause in clauses if wanted & _keys(clause)]
    return bool(mentions) and all(map(_denies, mentions))


def _names_another(clauses: list[list[Term]], expected: list[Term], asked: list[Term]) -> bool:
    """Return whether a short reference is there only in part, with another word in place of the rest.

    Half a name will do ("Ostermann"), unless it is half of another name (南京大学 for 北京大学).
    """
    parts = [term for term in expected if _is_key_word(term)]
    if _length(parts) > _SHORT_REFERENCE:
        return False
    given = [term for clause in clauses for term in clause]
    if all(_is_among(part, given) or _is_among(part, asked) for part in parts if _could_be_name(part)):
        return False
    for clause in clauses:
        words = [term for term in clause if _is_key_word(term)]
        for index, word in enumerate(words):
            is_beside_a_part = _keys(expected) & _keys(words[max(index - 1, 0) : index + 2])
            if is_beside_a_part and _could_be_name(word) and not _is_among(word, expected + asked):
                return True
    return False


def _is_key_word(term: Term) -> bool:
    """Any character can be part of a Chinese name, a stopword too."""
    return term.is_content or bool(_CHINESE.fullmatch(term.word))


def _length(terms: list[Term]) -> float:
    """Return the number of words. Two Chinese characters count as one, however a name is cut."""
    return sum(len(term.word) / 2 if _CHINESE.fullmatch(term.word) else 1 for term in terms)


def _could_be_name(term: Term) -> bool:
    """In a script without capitals, any word could."""
    has_no_case = term.word.lower() == term.word.upper()
    return term.number is None and (term.is_capital or has_no_case)


def _is_among(word: Term, terms: list[Term]) -> bool:
    if _CHINESE.fullmatch(word.word):
        return word.word in "".join(term.word for term in terms)
    return any(term.key == word.key for term in terms)


def _keys(terms: list[Term]) -> set[str]:
    """Chinese goes by the character, since a name is cut into other words in each sentence."""
    keys: set[str] = set()
    for term in terms:
        if term.is_content:
            keys.update(term.key if _CHINESE.match(term.key) else [term.key])
    return keys
