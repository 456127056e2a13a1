"""How each word of a claim stands in the context, and whether it stands there in the same company.

A value from the wrong row or the wrong sentence is copied like the right one. What gives it away is that another value
stands nearer to the words of the claim and the question. Needs nothing of the model.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..text.language import Language
from ..text.terms import Term
from .evidence import Evidence, evidence_of

_NEIGHBOURS = 6  # words on either side that a word is read with
_OPERANDS = 16  # numbers of the context that a result may be worked out from
WORD_MEASURES, CLAIM_MEASURES = 27, 11


class Support(NamedTuple):
    terms: list[Term]
    of_words: list[list[float]]
    of_claim: list[float]


def word_support(question: str, context: str, claims: Sequence[str]) -> Iterator[Support]:
    evidence = evidence_of(question, context)
    asked = _Question(question, evidence)
    decimal_mark = Language.of(question, " ".join(claims)).decimal_mark
    earlier, said = 0, set[str]()
    for claim in claims:
        terms = evidence.read(claim, decimal_mark)
        keys = {term.key for term in terms if term.is_content}
        company = evidence.company(keys)
        source = int((company + 0.01 * asked.company).argmax())  # where it was most likely taken from
        is_negative = any(term.is_negation for term in terms)
        of_the_claim = [
            company[source],
            asked.company[evidence.sentence == evidence.sentence[source]].max() - asked.company.max(),
            asked.company.max(),
            asked.found,
            len(keys & asked.keys) / max(len(asked.keys), 1),
            np.log1p(len(keys - asked.keys)),
            sum(key not in evidence.places for key in keys - asked.keys) / max(len(keys), 1),
            is_negative,
            (is_negative != evidence.in_negative_sentence[source]) * company[source],
            asked.is_denied,
            evidence.sentence[source] < earlier,
        ]
        rows = [
            [*_alone(term, evidence, asked, said), *_in_company(terms, at, evidence, asked)]
            for at, term in enumerate(terms)
        ]
        yield Support(terms, rows, of_the_claim)
        earlier = evidence.sentence[source]
        said |= keys


class _Question:
    def __init__(self, question: str, evidence: Evidence) -> None:
        terms = evidence.read(question, Language(evidence.language.asked_in).decimal_mark)
        self.keys = {term.key for term in terms if term.is_content}
        self.company = evidence.company(self.keys)
        self.found = sum(key in evidence.places for key in self.keys) / max(len(self.keys), 1)
        self.is_denied = evidence.in_negative_sentence[self.company.argmax()]
        self.is_new = np.array([term.key not in self.keys for term in evidence.terms])
        numbered = np.flatnonzero(evidence.is_number)
        nearest = numbered[np.argsort(-self.company[numbered], kind="stable")[:_OPERANDS]]
        given = [term.number for term in terms if term.number is not None][:_OPERANDS]
        first = np.array([*given, *(evidence.terms[place].number for place in nearest)], float)[:, None]
        self._results = np.stack([first + first.T, first - first.T, first * first.T, first * first.T / 100]).ravel()

    def can_work_out(self, number: float) -> bool:
        return bool((np.abs(self._results - number) < 0.006).any())


def _alone(term: Term, evidence: Evidence, asked: _Question, said: set[str]) -> list[float]:
    is_found, is_asked = term.key in evidence.places, term.key in asked.keys
    is_new = term.is_content and not (is_found or is_asked)
    return [
        term.is_content,
        term.number is not None,
        term.is_capital and term.is_content and term.start > 0,
        term.is_negation,
        term.is_yes,
        is_found and term.is_content,
        term.word in evidence.words,
        is_asked,
        is_new,
        is_new and term.number is not None,
        is_new and term.number is not None and asked.can_work_out(term.number),
        term.key in said,
        is_found * evidence.rarity(term.key),
    ]


def _in_company(terms: Sequence[Term], at: int, evidence: Evidence, asked: _Question) -> list[float]:
    term, keys = terms[at], [each.key for each in terms[max(at - 3, 0) : at]]
    ahead = [each.key for each in terms[at + 1 : at + 4]]
    before = sum((*keys[-size:], term.key) in evidence.runs for size in range(1, len(keys) + 1))
    after = sum((term.key, *ahead[:size]) in evidence.runs for size in range(1, len(ahead) + 1))
    is_framed = bool(keys and ahead) and (keys[-1], ahead[0]) in evidence.frames
    copying = [
        before,
        after,
        tuple(keys) in evidence.runs and not before,  # a copied run breaks off here
        is_framed and (keys[-1], term.key, ahead[0]) not in evidence.runs,
        bool(keys and ahead) and (keys[-1], ahead[0]) in evidence.runs,  # it was put in between
    ]
    if not (term.is_content and (places := evidence.places.get(term.key))):
        return [*copying, *[0.0] * 9]
    neighbours = terms[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]
    with_claim = evidence.company({each.key for each in neighbours if each.is_content} - {term.key})
    with_question = evidence.company(asked.keys - {term.key}) if term.key in asked.keys else asked.company
    is_value = term.number is not None or (term.is_capital and at > 0)
    alike = evidence.is_number if term.number is not None else evidence.is_capital if is_value else evidence.is_content
    rivals = alike & asked.is_new
    rivals[places] = True
    both = (with_claim + with_question) / 2
    nearest = [float(company[places].max()) for company in (with_claim, with_question, both)]
    behind = [
        company[rivals].max() - own for company, own in zip((with_claim, with_question, both), nearest, strict=True)
    ]
    is_negated = any(each.is_negation for each in terms[max(at - 3, 0) : at])
    was_negated = evidence.is_negated[places[int(both[places].argmax())]]
    return [*copying, *nearest, *behind, is_value * behind[-1], is_negated > was_negated, is_negated < was_negated]
